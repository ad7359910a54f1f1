"""A result that cannot be written leaves the one that it was to replace."""

import pytest

from support.full_disk import files_of_at_most
from tachy.batch.inputs import Item
from tachy.batch.output import open_output
from tachy.text.transcript import Transcript, Word
from tachy_engines.errors import OptionError


def test_overwriting_subtitles_keeps_the_old_ones(tmp_path):
    path, item = tmp_path / "a.srt", Item("a.wav", None)
    path.write_text("old")
    words = [Word("word", n, n + 0.5, 1.0) for n in range(200)]
    output = open_output(str(path), [item], "srt", {}, overwrite=True)
    with files_of_at_most(1000), pytest.raises(OptionError, match=r"a\.srt cannot be written"):
        output.write(item, Transcript("word " * 200, words, 200.0))
    output.close()
    assert path.read_text() == "old" and not list(tmp_path.glob("*.partial"))
