"""A conversation as plain text."""

from itertools import groupby

from tachy.text.transcript import Transcript, Word, join_words


def voice_name(word: Word) -> str | None:
    """What text and subtitles call the word's speaker, or else its channel."""
    if word.speaker is not None:
        return f"Speaker {word.speaker}"
    return None if word.channel is None else f"Channel {word.channel}"


def as_text(transcript: Transcript, one_line: bool = False) -> str:
    """A paragraph for each speaker's turn, or without speakers a line for each channel's."""
    words = transcript.words
    if not words or voice_name(words[0]) is None:
        return transcript.text
    between = " " if one_line else "\n" if words[0].speaker is None else "\n\n"
    return between.join(f"[{name}] {join_words(turn)}" for name, turn in groupby(words, voice_name))
