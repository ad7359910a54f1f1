"""Favouring a list of names and jargon, in the greedy step and in finished words; and a language's script."""
