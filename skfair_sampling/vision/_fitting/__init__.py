"""Split, resample and train."""
