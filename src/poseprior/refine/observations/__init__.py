"""Several observations of each point: how far to trust them, and which to believe."""
