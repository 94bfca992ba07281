"""Read users' containers, sensitive columns, related rows and parameters."""
