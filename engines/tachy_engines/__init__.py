"""Samples in, tokens out. Internal to tachy: nothing here is a stable interface."""
