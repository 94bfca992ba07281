"""Lay results out as one self-contained HTML page."""
