"""Says what a device binary is and what it was built for, without loading it."""
