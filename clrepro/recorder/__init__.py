"""Builds the recorder: one executable that captures an application where clrepro is not installed."""
