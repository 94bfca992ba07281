"""Read classes, labels, scores and thresholds, and match them to each other."""
