"""What a journal means: objects, the order of commands, and which results can be relied on."""
