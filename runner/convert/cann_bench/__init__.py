"""This package reads cann-bench's tasks."""
