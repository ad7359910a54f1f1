"""Scoring speaker labels."""
