"""Lowers a spec to a plan: plain OpenCL calls and a few host operations. Nothing after this knows a verb."""
