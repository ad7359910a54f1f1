"""Model files and hub ids, read into one config and named weights."""
