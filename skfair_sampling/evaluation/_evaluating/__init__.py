"""`evaluate`: figures with intervals for scores that exist already."""
