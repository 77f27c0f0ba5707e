"""The layer, the running of the application, and the journals that they leave."""
