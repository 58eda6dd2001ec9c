"""The audit log: who changed, launched or exported what."""
