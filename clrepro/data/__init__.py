"""The data grammar: element types, the values that a spec describes, their bytes, and comparison."""
