"""A decision threshold for each label."""
