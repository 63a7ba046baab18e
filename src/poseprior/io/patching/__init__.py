"""Containers that formats share, read in bulk and rewritten with only the changed numbers."""
