"""Turns other projects' tests into specs."""
