"""From files to prompts, candidates, tasks and labels."""
