"""From acts to the steps, declarations and files of a spec."""
