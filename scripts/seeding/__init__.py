"""Seeded models in other programs' formats, and what those programs make of them."""
