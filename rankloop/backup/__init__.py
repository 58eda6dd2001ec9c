"""A whole install in one zip file: `backup.json`, a file of JSON lines for each table, and the home's files.

Rows are as the database had them, beside the list of its migrations. A restore takes its own empty database back to
those migrations, loads the rows and migrates forward, so every later version opens the file, on either database.
"""

FORMAT_VERSION = 1
MANIFEST, TABLES, FILES = "backup.json", "tables", "files"
