"""The audit: rates by sensitive group, with what chance could explain."""
