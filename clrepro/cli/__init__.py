"""The command line: one module for each command, whose `command` function typer calls."""
