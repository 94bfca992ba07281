"""Print messages and results."""
