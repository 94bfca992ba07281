"""Figures with intervals that `evaluate` and `compare` can average and subtract."""
