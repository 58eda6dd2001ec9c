"""Models that answer prompts, with or without passages. No Django."""
