"""Words and transcripts: spelling tokens, joining hearings, subtitles and scoring."""
