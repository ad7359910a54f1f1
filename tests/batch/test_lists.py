"""Manifests, phrase files and folders, as people save them."""

import json
from pathlib import Path

import pytest

from support.recordings import plain, tone
from tachy.audio import read_audio
from tachy.batch.inputs import list_inputs
from tachy.batch.manifest import WrongLine, read_manifest
from tachy.batch.phrases import read_phrases
from tachy.batch.textfile import read_text
from tachy_engines.errors import OptionError

ENTRIES = [
    {"audio_filepath": "a.wav", "text": "caf\u00e9 [1], {2}"},
    {"audio_filepath": "/data/b.wav", "offset": 1.5, "duration": 2, "speaker": [1]},
]
LINES = [json.dumps(entry, ensure_ascii=False) for entry in ENTRIES]
SAVED = {
    "plain": lambda text: text.encode(),
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank-lines": lambda text: ("\n \n" + text.replace("\n", " \n\t\n") + "\n\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be-no-mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "joined-boms": lambda text: b"".join(line.encode("utf-8-sig") for line in text.splitlines(True)),
    "comment": lambda text: f"# From the meeting\n{text}".encode(),
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(data, name="sub/list.jsonl"):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return name


@pytest.mark.parametrize("save", SAVED)
@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LINES),
        ",\n".join(LINES) + ",\n",
        json.dumps(ENTRIES),
        json.dumps(ENTRIES, indent=2, ensure_ascii=False),
        "\n".join(json.dumps(entry, indent=1) for entry in ENTRIES),
        "\n".join(LINES).replace("1.5", '"1.5"').replace('"text"', '"duration": null, "Text "'),
    ],
    ids=["lines", "commas", "array", "indented-array", "indented-objects", "loose"],
)
def test_a_manifest_reads_the_same_however_it_was_saved(text, save):
    entries = read_manifest(saved(SAVED[save](text)))
    assert [(entry.path, entry.offset, entry.duration, entry.text) for entry in entries] == [
        ("sub/a.wav", None, None, "caf\u00e9 [1], {2}"),
        ("/data/b.wav", 1.5, 2, None),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"audio_filepath": "a.wav"', "not valid JSON"),
        ('{"audio_filepath": "a.wav', "not valid JSON"),
        ("{'audio_filepath': 'a.wav'}", "double quotes"),
        (r'{"audio_filepath": "C:\data\a.wav"}', "backslash"),
        ("a.wav", "not a JSON object"),
        ('{"path": "a.wav"}', '"audio_filepath" is missing'),
        ('{"audio_filepath": "a.wav", "offset": -1}', '"offset" is -1'),
        ('{"audio_filepath": "a.wav", "duration": "1,5"}', "\"duration\" is '1,5'"),
        ('{"audio_filepath": "a.wav", "text": ["a"]}', '"text" is not a string'),
    ],
)
def test_a_wrong_line_is_named_and_costs_no_other(line, cause):
    first, wrong, last = read_manifest(saved(f"{LINES[0]}\r\n\r\n{line}\r\n{LINES[1]}"))
    assert (first.line, wrong.line, last.line, last.offset) == (1, 3, 4, 1.5)
    assert isinstance(wrong, WrongLine) and cause in wrong.problem


def test_a_wrong_object_over_several_lines_is_one_error():
    entries = read_manifest(saved(json.dumps(ENTRIES, indent=2).replace('"a.wav",', '"a.wav"')))
    assert [(type(entry).__name__, entry.line) for entry in entries] == [("WrongLine", 2), ("Entry", 6)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "lists no"),
        ("[]", "lists no"),
        ("a,b\n" * 999, "broken lines"),
        (plain(tone(1)), "not a text file"),
    ],
    ids=["empty", "empty-array", "csv", "wav"],
)
def test_what_is_no_manifest_is_refused(data, cause):
    with pytest.raises(OptionError, match=cause):
        read_manifest(saved(data))


def test_windows_paths_are_found():
    assert read_manifest(saved(r'{"audio_filepath": "wavs\\a.wav "}'))[0].path == "sub/wavs/a.wav"


@pytest.mark.parametrize(
    ("fields", "seconds"),
    [
        ({"duration": 3}, 3.25),
        ({"duration": 0}, 3.25),
        ({"duration": 2}, 2),
        ({"offset": 0, "duration": 3}, 3),
    ],
)
def test_a_rounded_duration_does_not_cut_the_last_word(fields, seconds):
    saved(plain(tone(3.25)), "sub/a.wav")
    (entry,) = read_manifest(saved(json.dumps({"audio_filepath": "a.wav", **fields})))
    assert len(read_audio(entry.source)) == seconds * 16_000


@pytest.mark.parametrize("save", SAVED)
def test_a_phrase_file_reads_the_same_however_it_was_saved(save):
    path = saved(SAVED[save]("Zo\u00eb  Salda\u00f1a\nC#\n#MeToo\nO'Neil"))
    assert read_phrases(path) == ["Zo\u00eb Salda\u00f1a", "C#", "#MeToo", "O'Neil"]


@pytest.mark.parametrize(
    "text",
    [
        '["Smith, Jones", "Zo\\u00eb"]',
        '"Smith, Jones",,\n,,\nZo\u00eb;\n',
        "- Smith,\u00a0Jones\n\u2022\tZoe\u0308\u200b",
    ],
)
def test_phrases_from_other_programs(text):
    assert read_phrases(saved(text)) == ["Smith, Jones", "Zo\u00eb"]


@pytest.mark.parametrize(
    ("text", "place"),
    [("one\n\n" + "long " * 99, "line 3"), ('["one", 2]', "item 2"), ('["one"\n"two"]', "line 2")],
)
def test_a_wrong_phrase_is_named(text, place):
    with pytest.raises(OptionError, match=place):
        read_phrases(saved(text))


def test_a_folder_gives_its_audio_in_natural_order():
    for name in ("part10.wav", "Part2.WAV", "inner/no-suffix", "odd.dat", ".hidden.wav"):
        saved(plain(tone(0.1)), f"in/{name}")
    for name in ("broken.mp3", "notes.txt", "manifest.jsonl", "README", "._part10.wav"):
        saved("some text", f"in/{name}")
    Path("in/inner/loop").symlink_to("..")
    names = [item.relative for item in list_inputs(["in/"])]
    assert names == ["broken.mp3", "inner/no-suffix", "odd.dat", "Part2.WAV", "part10.wav"]


def test_a_link_that_cannot_be_followed_costs_no_other_file():
    saved(plain(tone(0.1)), "in/a.wav")
    for name in ("self", "self.wav"):
        Path("in", name).symlink_to(name)
    assert [(item.relative, item.problem) for item in list_inputs(["in"])] == [
        ("a.wav", None),
        ("self.wav", None),
    ]


@pytest.mark.parametrize("save", [*SAVED.values(), lambda text: f"\ufeff{text}".encode("utf-32-be")])
def test_a_piped_manifest_is_known_however_it_was_saved(save, monkeypatch):
    with Path(saved(save("\n".join(LINES)))).open() as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        assert [item.name for item in list_inputs(["-"])] == ["a.wav", "/data/b.wav"]


@pytest.mark.parametrize("head", [b"#!AMR\n{", b"\0\0\0{ftyp", b"\0\0\0 ftypM4A "])
def test_piped_audio_is_not_taken_for_a_manifest(head, monkeypatch):
    with Path(saved(head)).open() as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        assert [item.source for item in list_inputs(["-"])] == [pipe.buffer]


def test_an_empty_cell_from_pandas_is_no_text():
    (entry,) = read_manifest(saved('{"audio_filepath": "a.wav", "text": NaN, "duration": NaN}'))
    assert (entry.text, entry.duration) == (None, None)


def test_an_empty_folder_or_a_missing_manifest_is_one_failed_input():
    Path("empty").mkdir()
    folder, manifest = list_inputs(["empty", "gone.jsonl"])
    assert "no audio files" in folder.problem and "cannot be read" in manifest.problem


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("phrase", ["C#", "é", "José", "Müller", "£5", "l\u2019été à Noël", "„Fuß“ über"])
def test_a_file_of_one_short_phrase_is_read_and_only_windows_1252_is_warned_of(phrase, encoding, caplog):
    assert read_text(saved(phrase.encode(encoding))) == phrase
    assert ("Windows-1252" in caplog.text) == (encoding == "cp1252" and not phrase.isascii())


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_late_in_a_long_file(encoding):
    text = "plain words\n" * 100_000 + "café\n"
    assert read_text(saved(text.encode(encoding))) == text


def test_a_file_in_two_encodings_is_warned_of(caplog):
    assert read_text(saved("café\n".encode() + "José\n".encode("cp1252"))).endswith("José\n")
    assert "is not UTF-8" in caplog.text


def test_a_file_that_is_cut_off_inside_a_letter_is_refused_with_the_line():
    with pytest.raises(OptionError, match=r"line 2: .* UTF-8"):
        read_text(saved("café\nJosé".encode()[:-1]))
