"""Saved models and checkpoints. docs/formats.md describes both."""
