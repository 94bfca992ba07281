"""Rules that turn a model's scores into fair decisions, and the search for the best."""
