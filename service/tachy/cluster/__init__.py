"""Several machines, through Ray. Nothing outside this package imports Ray."""
