"""The time-by-label lattice: losses over all its paths, alignment by its best one, and training."""
