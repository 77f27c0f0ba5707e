"""Replays a spec: supervises workers, judges what they saw, and makes results."""
