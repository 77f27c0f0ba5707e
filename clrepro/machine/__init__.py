"""What a machine has: devices and how a spec selects one, the inventory, and clinfo text."""
