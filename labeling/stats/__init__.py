"""Agreement and bias among labelers. No Django here."""
