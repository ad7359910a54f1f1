"""Teaching a model a user's vocabulary and voices from a manifest of their own clips."""
