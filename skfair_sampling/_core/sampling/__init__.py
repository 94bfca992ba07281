"""Count rows into cells and draw from them, in memory or over partitions."""
