"""File formats to and from records. No Django here."""
