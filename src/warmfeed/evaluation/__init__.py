"""Reports on held-out events."""
