"""Projects, prompts, tasks, rankings and snapshots."""
