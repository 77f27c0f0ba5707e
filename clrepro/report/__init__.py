"""The ticket: what a spec and its results say, as Markdown, plain text, HTML or JUnit XML."""
