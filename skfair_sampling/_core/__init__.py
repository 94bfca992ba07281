"""What the samplers and metrics share: reading input, counting cells, drawing rows."""
