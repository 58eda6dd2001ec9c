"""A labeler's work: leasing a task, submitting it, and gold tasks."""
