"""`--track`."""

import pytest

from support.command_line import babble, records, tachy
from support.recordings import with_tracks


@pytest.fixture(autouse=True)
def film(workspace):
    first, second = (babble(1), "ger", "default"), (babble(2), "eng")
    (workspace / "film.mkv").write_bytes(with_tracks(first, second))
    (workspace / "second.mkv").write_bytes(with_tracks(second))
    (workspace / "text.txt").write_text("a late train")


@pytest.mark.parametrize(
    "command", [("transcribe", "{}"), ("transcribe", "{}", "--live"), ("align", "{}", "text.txt")]
)
def test_the_number_or_the_language_chooses(command):
    def output(name, *flags):
        return tachy(*(part.format(name) for part in command), *flags).stdout

    expected = output("second.mkv")
    assert output("film.mkv", "--track", 1) == output("film.mkv", "--language", "en") == expected
    assert output("film.mkv") != expected


def test_a_file_without_the_track_fails_alone():
    result = tachy("transcribe", "second.mkv", "film.mkv", "--track", 1, "--format", "jsonl")
    failed, done = records(result.stdout)
    assert result.exit_code == 1 and "no audio track 1" in failed["error"] and done["text"]


@pytest.mark.parametrize("before", [(), ("--track", 1)])
def test_a_run_resumes_only_with_the_same_track(before):
    command = "transcribe", "film.mkv", "--output", "out.jsonl"
    assert tachy(*command, *before).exit_code == 0
    assert "Resuming" in tachy(*command, *before).stderr
    refused = tachy(*command, "--track", 0)
    assert refused.exit_code == 2 and "another --track" in refused.stderr
