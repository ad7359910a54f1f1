"""Recordings on which the default model skips or invents words in one pass."""

import pytest

from tachy.text.wer import normalized_words


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("mid_1919-142785-0041", "well together carefully mincing them very finely"),
        ("switch_en_de", "into restless minds dieses fahrrad gehört nicht mir"),
        ("switch_fr_en", "je serai le père et tu seras l oncle the telephone"),
        ("rep_0", "is four four four four nine nine two two two"),
    ],
)
def test_what_one_pass_gets_wrong_is_put_right(recognizer, shared, name, phrase):
    path = shared / "cases" / f"{name}.flac"
    one_pass, transcript = recognizer.transcribe(path, second_hearings=False), recognizer.transcribe(path)
    assert phrase not in " ".join(normalized_words(one_pass.text, "basic"))
    assert phrase in " ".join(normalized_words(transcript.text, "basic"))
    assert transcript.warnings == ()


def test_room_tone_gets_no_word(recognizer, shared):
    assert recognizer.transcribe(shared / "cases/r11_room_510228.flac").text == ""
