"""Recordings of any length, from their source to a transcript."""
