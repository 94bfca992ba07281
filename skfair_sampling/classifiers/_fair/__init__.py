"""Decisions that are moved until they meet a fairness target."""
