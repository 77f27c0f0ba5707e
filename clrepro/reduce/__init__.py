"""Finds a smaller spec that has the same bug."""
