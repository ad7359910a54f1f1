"""Deepgram's /v1/listen, for files and for live audio."""
