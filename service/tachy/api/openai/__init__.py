"""OpenAI's transcription API, for files and for live audio."""
