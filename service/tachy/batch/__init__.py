"""Runs over many recordings: their lists, their results, and resuming."""
