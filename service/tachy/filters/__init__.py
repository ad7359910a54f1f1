"""The word stage, which files and streams end in, and its filters."""
