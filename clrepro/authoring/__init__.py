"""Helps to write a spec: a starter from a kernel's signature, and binaries from its sources."""
