"""What both fair classifiers aim at, and how they measure it."""
