"""From the database to records and files."""
