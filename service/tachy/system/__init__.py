"""Plumbing that knows nothing of speech: threads, processes and the log."""
