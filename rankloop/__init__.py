"""What the apps stand on: settings, accounts, jobs, the catalog, model code and text handling."""
