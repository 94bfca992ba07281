"""Plots, each of which holds its numbers and draws them on request."""
