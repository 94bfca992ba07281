"""Lay results out as one self-contained HTML page, with the plots of samplers and splits."""
