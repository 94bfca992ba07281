"""What the wrappers share: their base, fit arguments, inner folds and held-out scores."""
