"""Numbers in figures."""
