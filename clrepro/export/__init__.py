"""Prints a plan as plain C, and builds that into one executable that needs no Python."""
