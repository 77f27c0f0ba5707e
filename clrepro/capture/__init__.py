"""From an unmodified application to a spec: a C layer writes a journal, and the journal becomes steps."""
