"""Seeded models for tests and benchmarks, also in other programs' formats, and what those make of them."""
