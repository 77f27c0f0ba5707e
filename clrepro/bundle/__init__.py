"""Archives: a spec, its files and its results in one plain zip."""
