"""Scores a model on real speech. Other benchmarks import its sets, modes and scores."""
