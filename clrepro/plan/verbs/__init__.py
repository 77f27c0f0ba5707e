"""The verbs. Each is one function here, marked with `@verb`, that appends its operations to the lowering."""
