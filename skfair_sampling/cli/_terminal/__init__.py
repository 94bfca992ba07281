"""Flags in, messages and results out."""
