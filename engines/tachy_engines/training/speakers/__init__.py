"""Training a speaker head on a frozen FastConformer."""
