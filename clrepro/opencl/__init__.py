"""Facts about the OpenCL API: its functions, types and constants. Nothing here loads a driver."""
