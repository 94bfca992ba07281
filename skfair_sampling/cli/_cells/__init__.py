"""Give a table's columns and cells their meaning."""
