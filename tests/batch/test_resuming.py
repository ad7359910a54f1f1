"""An output survives any interruption: nothing is redone, lost or doubled."""

import codecs
import errno
import json
import os
import random
from contextlib import closing
from pathlib import Path

import pytest

from support.recordings import plain, tone
from tachy.audio import AudioError
from tachy.batch.inputs import list_inputs
from tachy.batch.output import open_output
from tachy.batch.progress import Progress
from tachy.batch.runner import run_batch
from tachy.text.transcript import Transcript, Word
from tachy_engines.errors import OptionError

# Two have the same words, and two have none: as text, their lines look alike.
WORDS = {"a.wav": "one", "b.wav": "", "c.wav": "tw\u00f6", "d.wav": "one", "e.wav": "", "f.wav": "three"}
NAMES = list(WORDS)
OUTPUTS = [("out.jsonl", "jsonl"), ("out.txt", "text"), ("out/", "srt")]
each_output = pytest.mark.parametrize("output", OUTPUTS, ids=lambda output: output[1])


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, words in WORDS.items():
        Path(name).write_text(words)


def run(output, names=NAMES, *, stop_after=None, overwrite=False, model="m"):
    """Each file's content stands for its words. Returns the files that were transcribed."""
    asked = []

    def transcriber(sources, heard):
        for source in sources:
            if len(asked) == stop_after:
                raise KeyboardInterrupt
            asked.append(source)
            text = Path(getattr(source, "path", source)).read_text()
            seconds = getattr(source, "duration", None) or 1.0
            words = [Word(text, 0.0, 1.0, 1.0)] if text else []
            yield AudioError("Broken.") if text == "broken" else Transcript(text, words, seconds)

    items = list_inputs(names)
    with closing(open_output(output[0], items, output[1], {"--model": model}, overwrite)) as results:
        try:
            run_batch(results.pending, transcriber, results.write)
            results.finish()
        except KeyboardInterrupt:
            pass
    return asked


def content(output):
    path = Path(output[0])
    if path.is_file():
        return path.read_bytes()
    return {str(file.relative_to(path)): file.read_bytes() for file in path.rglob("[!.]*") if file.is_file()}


def fresh(output, names=NAMES):
    other = (f"fresh/{output[0]}", output[1])
    run(other, names, overwrite=True)
    return content(other)


@each_output
@pytest.mark.parametrize("stop_after", range(7))
def test_a_run_stopped_between_results(output, stop_after):
    names = [*NAMES, "a.wav"]
    assert run(output, names, stop_after=stop_after) + run(output, names) == names
    assert run(output, names) == []
    assert content(output) == fresh(output, names)


@pytest.mark.parametrize("output", OUTPUTS[:2], ids=["jsonl", "text"])
def test_a_run_cut_at_any_byte_of_either_file(output):
    run(output)
    path, ledger = Path(output[0]), Path(f".{output[0]}.tachy")
    whole, (header, *notes, ending) = path.read_bytes(), ledger.read_bytes().splitlines(True)
    writes = [(ledger, header)]
    for note, line in zip(notes, whole.splitlines(True), strict=True):
        writes += [(ledger, note), (path, line)]
    writes.append((ledger, ending))
    for index, (last_file, last) in enumerate(writes):
        for cut in {0, 1, len(last) // 2, len(last) - 1}:
            for file in (path, ledger):
                written = b"".join(data for target, data in writes[:index] if target == file)
                file.write_bytes(written + last[:cut] * (file == last_file))
            lacks_only_its_end = last_file == path and 0 < cut == len(last) - 1
            done = path.read_bytes().count(b"\n") + lacks_only_its_end
            assert run(output) == NAMES[done:]
            assert path.read_bytes() == whole
            assert run(output) == []


@each_output
def test_any_history_of_failures_changes_and_stops_ends_as_a_fresh_run(output):
    chance = random.Random(0)
    for step in range(1, 150):
        name = chance.choice(NAMES)
        Path(name).write_text(chance.choice(["broken", "", "one", "two"]))
        os.utime(name, (step, step))
        run(output, stop_after=chance.choice([0, 1, 2]))
        if step % 3 == 0:
            run(output)
            assert content(output) == fresh(output)
            assert run(output) == [name for name in NAMES if Path(name).read_text() == "broken"]


@each_output
def test_new_inputs_take_their_place_in_the_order(output):
    run(output, NAMES[::2])
    assert run(output) == NAMES[1::2]
    assert content(output) == fresh(output)


@each_output
def test_results_outlive_their_inputs(output):
    run(output)
    before = content(output)
    Path("c.wav").unlink()
    assert run(output) == run(output, NAMES[1:]) == []
    assert content(output) == before


@each_output
def test_a_run_resumes_from_another_working_folder(output, monkeypatch):
    run(output, stop_after=4)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert run((f"../{output[0]}", output[1]), [f"../{name}" for name in NAMES]) == ["../e.wav", "../f.wav"]


def test_corrections_are_kept_and_deleted_results_are_made_again():
    run(OUTPUTS[0]), run(OUTPUTS[2])
    lines = Path("out.jsonl").read_text().replace("three", "Three!").splitlines(True)
    Path("out.jsonl").write_text("".join(lines[:2] + lines[3:]))
    Path("out/f.srt").write_text("corrected")
    Path("out/c.srt").unlink()
    assert run(OUTPUTS[0]) == run(OUTPUTS[2]) == ["c.wav"]
    assert Path("out.jsonl").read_text() == "".join(lines)
    assert Path("out/f.srt").read_text() == "corrected"


@pytest.mark.parametrize(
    "save",
    [bytes.rstrip, codecs.BOM_UTF8.__add__, lambda data: data.replace(b"2.0", b"2")],
    ids=["no-last-line-end", "bom", "whole-numbers"],
)
def test_corrections_are_kept_however_they_were_saved(save):
    Path("m.jsonl").write_text('{"audio_filepath": "f.wav", "offset": 2, "duration": 2}')
    run(OUTPUTS[0], ["c.wav", "m.jsonl"])
    Path("out.jsonl").write_bytes(save(content(OUTPUTS[0]).replace(b"three", b"Three!")))
    assert run(OUTPUTS[0], ["a.wav", "c.wav", "m.jsonl"]) == ["a.wav"]
    texts = [json.loads(line)["text"] for line in content(OUTPUTS[0]).decode().splitlines()]
    assert texts == ["one", "tw\u00f6", "Three!"]


@pytest.mark.parametrize("names", [["a.wav"], ["c.wav"]], ids=["same-input", "other-input"])
@pytest.mark.parametrize("output", OUTPUTS[:2], ids=["jsonl", "text"])
def test_an_edit_with_no_line_end_is_not_taken_for_a_cut_off_result(output, names):
    run(output, ["a.wav"])
    Path(output[0]).write_text("One, corrected.")
    with pytest.raises(OptionError, match="line 1"):
        run(output, names)
    assert content(output) == b"One, corrected."


def test_excerpts_that_start_together_keep_their_own_lines():
    for seconds in (2, 3, 3):
        entries = [{"audio_filepath": "a.wav", "offset": 0, "duration": seconds}, {"audio_filepath": "c.wav"}]
        Path("m.jsonl").write_text(json.dumps(entries))
        run(OUTPUTS[0], ["m.jsonl"])
    assert [json.loads(line)["duration"] for line in content(OUTPUTS[0]).splitlines()] == [2, 3, 1]


def test_a_file_name_that_passed_to_another_input_is_no_longer_the_first_ones_result():
    Path("later").mkdir()
    Path("later/a.wav").write_text("later")
    run(OUTPUTS[2])
    Path("out/a.srt").unlink()
    run(OUTPUTS[2], ["later/a.wav"])
    assert run(OUTPUTS[2]) == ["a.wav"]
    assert [content(OUTPUTS[2])[name].split()[-1] for name in ("a.srt", "a-2.srt")] == [b"later", b"one"]


def test_a_subfolder_of_the_output_may_be_on_another_disk(monkeypatch):
    def replace_on_one_disk(path, target):
        if path.parent != target.parent:
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        path.rename(target)

    monkeypatch.setattr(Path, "replace", replace_on_one_disk)
    Path("in/disk").mkdir(parents=True)
    Path("a.wav").rename("in/disk/a.wav")
    run(("in", "text"), ["in"])
    assert Path("in/disk/a.txt").read_text() == "one\n"


@pytest.mark.parametrize(
    ("output", "call"), [(OUTPUTS[0], "os.fsync"), (OUTPUTS[2], "pathlib.Path.replace")], ids=["jsonl", "srt"]
)
def test_a_failed_write_leaves_no_copy_behind(output, call, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run(output, NAMES[1:])
    with (
        monkeypatch.context() as patch,
        pytest.raises(OptionError, match=r"out.* cannot be written: No space"),
    ):
        patch.setattr(call, full)
        run(output)
    assert list(Path().rglob("*.partial")) == []
    run(output)
    assert content(output) == fresh(output)


def test_json_lines_resume_without_their_ledger():
    run(OUTPUTS[0], stop_after=3)
    Path(".out.jsonl.tachy").unlink()
    assert run(OUTPUTS[0]) == NAMES[3:]
    assert content(OUTPUTS[0]) == fresh(OUTPUTS[0])


@each_output
def test_other_settings_are_refused_unless_overwriting(output):
    run(output, stop_after=0, model="mistyped")
    run(output, stop_after=2)
    before = content(output)
    with pytest.raises(OptionError, match="another --model"):
        run(output, model="other")
    assert content(output) == before
    assert run(output, model="other", overwrite=True) == NAMES
    assert content(output) == fresh(output)


@each_output
def test_overwriting_waits_for_the_first_result(output):
    run(output)
    before = content(output)
    run(output, model="mistyped", overwrite=True, stop_after=0)
    assert content(output) == before
    assert run(output) == []
    run(output, model="other", overwrite=True, stop_after=1)
    assert run(output, model="other") == NAMES[1:]


@pytest.mark.parametrize(
    "text", ["my notes\n", "no line end", '{"audio_filepath": "a.wav", "text": "a manifest"}']
)
@pytest.mark.parametrize("output", [*OUTPUTS, ("one.srt", "srt")], ids=str)
def test_a_file_that_is_not_ours_is_left_alone(output, text):
    Path("out").mkdir()
    (path := Path("out/a.srt" if output[0] == "out/" else output[0])).write_text(text)
    for _ in range(2):
        with pytest.raises(OptionError, match="--overwrite"):
            run(output, ["a.wav"])
    assert path.read_text() == text


@pytest.mark.parametrize("output", [*OUTPUTS[:2], ("one.srt", "srt")], ids=str)
def test_the_results_of_other_inputs_are_left_alone(output):
    run(output, ["b.wav"])
    Path("b.wav").write_text("words")
    run(output, ["b.wav"])
    with pytest.raises(OptionError, match="--overwrite"):
        run(output, ["c.wav"])


def test_a_ledger_of_version_1_is_read_and_a_newer_one_is_refused():
    status, ledger = Path("a.wav").stat(), Path(".out.txt.tachy")
    note = [f"{Path.cwd()}/a.wav|1", f"{status.st_size}-{status.st_mtime_ns}", "2b93bf7282cb10ba"]
    ledger.write_text(
        f'{{"version": 1, "settings": {{"--model": "m", "--format": "text"}}}}\n{json.dumps(note)}\n'
    )
    Path("out.txt").write_text("one\n")
    assert run(OUTPUTS[1]) == NAMES[1:]
    ledger.write_text('{"version": 2}\n')
    with pytest.raises(OptionError, match="newer tachy"):
        run(OUTPUTS[1])


@each_output
def test_two_runs_cannot_share_an_output(output):
    first = open_output(output[0], list_inputs(NAMES), output[1], {}, False)
    with closing(first), pytest.raises(OptionError, match="Another run"):
        run(output, overwrite=True)


def test_namesakes_get_files_of_their_own():
    names = [
        "x/talk.wav",
        "y/talk.wav",
        "z/call.wav",
        "z/call.mp3",
        "z/Memo.wav",
        "z/memo.wav",
        "tree/deep/a.wav",
    ]
    for name in [*names, "later/a.wav"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    Path("m.jsonl").write_text(
        "".join(f'{{"audio_filepath": "f.wav", "offset": {at}}}\n' for at in (10, 1.5))
    )
    run(OUTPUTS[2], [*names[:-1], "tree", "m.jsonl", "a.wav"])
    run(OUTPUTS[2], ["later/a.wav"])
    assert {name: text.decode().split()[-1] for name, text in content(OUTPUTS[2]).items()} == {
        "x/talk.srt": "x/talk.wav",
        "y/talk.srt": "y/talk.wav",
        "call.wav.srt": "z/call.wav",
        "call.mp3.srt": "z/call.mp3",
        "Memo.srt": "z/Memo.wav",
        "memo-2.srt": "z/memo.wav",
        "deep/a.srt": "tree/deep/a.wav",
        "f@10.srt": "three",
        "f@1.5.srt": "three",
        "a.srt": "one",
        "a-2.srt": "later/a.wav",
    }


def test_progress_goes_by_audio_and_moves_within_a_recording():
    Path("short.wav").write_bytes(plain(tone(1)))
    Path("long.flac").write_bytes(plain(tone(9), container="FLAC"))
    progress = Progress(list_inputs(["short.wav", "long.flac"]))
    progress.hear(1)
    progress.advance(1)
    assert progress.status()[0] == pytest.approx(0.1)
    progress.hear(4)
    fraction, text = progress.status()
    assert fraction == pytest.approx(0.5)
    assert text.startswith("1 of 2 done, ") and "real time" in text and text.endswith(" left")
