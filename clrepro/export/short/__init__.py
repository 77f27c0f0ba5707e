"""Prints a spec as one short C file, as a person would write it for a ticket."""
