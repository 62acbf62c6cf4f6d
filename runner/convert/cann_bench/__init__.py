"""cann-bench's tasks."""
