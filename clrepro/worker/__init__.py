"""The process that loads a driver. It calls, checks and records; its parent holds the clock and judges."""
