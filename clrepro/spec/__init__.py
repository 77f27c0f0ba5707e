"""Reads a spec's text into plain documents that fit the schema: one for the main run and one per variant."""
