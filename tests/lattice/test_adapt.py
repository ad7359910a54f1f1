"""`tachy adapt`, on a toy language."""

import json
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

import tachy as library
from support.command_line import tachy
from support.reference_text import decode
from support.tone_speech import untrained_model, utterance
from tachy.adaptation.clips import choose_set_aside, read_lessons
from tachy.text.tokenize import Labeller
from tachy.text.wer import count_errors
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.training.trainer import Trainer
from tachy_engines.vocabulary import CHARACTERS, Vocabulary

PARAKEET = Path(__file__).parents[1] / "fixtures" / "oracles" / "nemo" / "parakeet-tdt_ctc-110m.nemo"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return untrained_model(tmp_path_factory.mktemp("untrained"))


def assert_learnt(taught):
    report = taught.report
    assert (report["clips"], report["set_aside"], report["skipped"], report["steps"]) == (90, 10, 0, 300)
    assert report["wer_before"] > 0.8 and report["wer_after"] < 0.2
    assert "Training: 300 of 300, loss" in taught.stderr
    unseen = [utterance(seed, 3) for seed in range(1000, 1010)]
    with library.load(taught.after, "cpu", threads=1) as recognizer:
        pairs = [
            (" ".join(word for word, _, _ in words), recognizer.transcribe(samples).text)
            for samples, words in unseen
        ]
    assert count_errors(pairs, "none").wer < 0.2


def test_the_written_model_has_learnt_the_language(taught):
    assert_learnt(taught)


@pytest.mark.gpu
def test_adapting_on_the_gpu(teach):
    assert_learnt(teach((0, 1, 2, 3, 4), "cuda"))


def test_only_predictor_and_joint_change(taught):
    before, after = (load_checkpoint(folder).weights for folder in (taught.before, taught.after))
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {name for name in before if name.startswith(("decoder.", "joint."))}
    assert not after["decoder.prediction.embed.weight"][-1].any()


def test_unusable_lines_are_named_and_the_rest_is_learnt(model, tone_manifest, tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros(16_000 * 7), 16_000)
    soundfile.write(tmp_path / "short.wav", np.zeros(100), 16_000)
    clip = str(tone_manifest.parent / "0.wav")
    rows = [
        {"audio_filepath": "gone.wav", "text": "ba"},
        {"audio_filepath": "long.wav", "text": "ba"},
        {"audio_filepath": "short.wav", "text": "ba"},
        {"audio_filepath": clip},
        {"audio_filepath": clip, "text": "ba 42"},
        "not an object",
        {"audio_filepath": clip, "text": "Ba, \u201cdo\u201d!"},
        {"audio_filepath": clip, "offset": 0.01, "duration": 0.15, "text": ""},
        {"audio_filepath": clip, "offset": 0.2, "text": "ke"},
    ]
    manifest = tmp_path / "m.jsonl"
    manifest.write_text("\r\n".join(map(json.dumps, rows)), encoding="utf-8-sig")
    result = tachy(
        *("adapt", manifest, "-o", tmp_path / "new" / "model", "--model", model, "--device", "cpu"),
        *("--steps", 2, "--max-clip-seconds", 5),
    )
    report = json.loads(result.stdout)
    assert (result.exit_code, report["skipped"], report["clips"] + report["set_aside"]) == (1, 6, 3)
    causes = [
        "gone.wav",
        "longer than",
        "cannot hold",
        '"text" is missing',
        "cannot spell '42'",
        "JSON object",
    ]
    for line, cause in enumerate(causes, start=1):
        assert any(f"line {line} " in text and cause in text for text in result.stderr.splitlines())
    assert load_checkpoint(tmp_path / "new" / "model").fingerprint != load_checkpoint(model).fingerprint


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("{one} -o {new}", "Give at least two"),
        ("{new} -o {new}", "There is no"),
        ("{manifest} -o {one}/model", "Cannot write"),
        ("{manifest} -o {model}", "would be lost"),
        ("{manifest} -o {new} --learning-rate 0", "Use a positive number"),
        ("{manifest} -o {new} --learning-rate 1e30 --steps 9", "diverged"),
        ("{manifest} -o {new} --strength 1.5", "at most 1"),
        ("{manifest} -o {new} --device cpu,cpu", "one device"),
    ],
)
def test_wrong_usage_writes_nothing(arguments, message, model, tone_manifest, tmp_path):
    (tmp_path / "one").write_text('{"audio_filepath": "a.wav", "text": "ba"}')
    paths = {"one": tmp_path / "one", "new": tmp_path / "new", "manifest": tone_manifest, "model": model}
    result = tachy(
        "adapt", "--model", model, "--device", "cpu", *(part.format(**paths) for part in arguments.split())
    )
    assert result.exit_code == 2 and message in result.stderr
    assert not result.stdout and not paths["new"].exists()


def few_clips(tone_manifest, folder, **fields):
    rows = [{"audio_filepath": str(tone_manifest.with_name(f"{n}.wav")), "text": "ba"} for n in range(2)]
    (folder / "few.jsonl").write_text("\n".join(json.dumps(row | fields) for row in rows))
    return folder / "few.jsonl"


def adapt_briefly(manifest, output, model):
    return tachy("adapt", manifest, "-o", output, "--model", model, "--device", "cpu", "--steps", 1)


@pytest.mark.parametrize("text", ["", "-"])
def test_a_manifest_without_words_does_not_teach_silence(text, model, tone_manifest, tmp_path):
    result = adapt_briefly(few_clips(tone_manifest, tmp_path, text=text), tmp_path / "new", model)
    assert result.exit_code == 2 and "has any words" in result.stderr
    assert not (tmp_path / "new").exists()


def test_an_output_that_cannot_be_written_is_refused_before_the_work(model, tone_manifest, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "unmounted")
    for output in (tmp_path / "link", tmp_path / "link" / "new", "/proc/new"):
        result = adapt_briefly(tone_manifest, output, model)
        assert result.exit_code == 2 and result.stderr.startswith("error: Cannot write")


def test_the_folder_of_a_nemo_file_keeps_its_model(tone_manifest, tmp_path):
    shutil.copy(PARAKEET, tmp_path)
    result = adapt_briefly(few_clips(tone_manifest, tmp_path), tmp_path, tmp_path)
    assert result.exit_code == 2 and "holds the model being adapted" in result.stderr
    assert load_checkpoint(tmp_path).fingerprint == load_checkpoint(PARAKEET).fingerprint


@pytest.mark.parametrize("name", ["starter", "~draft"])
def test_the_output_is_reported_by_a_name_that_loads_it(name, model, tone_manifest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = adapt_briefly(few_clips(tone_manifest, tmp_path), f"./{name}", model)
    assert json.loads(result.stdout)["output"] == str(tmp_path / name)


def signal_at(monkeypatch, step, *numbers):
    take_step = Trainer.step

    def signalled(trainer, batch):
        for number in numbers if trainer.steps_taken + 1 == step else ():
            signal.raise_signal(number)
        return take_step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", signalled)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.mark.parametrize(("number", "occupied"), [(signal.SIGINT, False), (signal.SIGTERM, True)])
def test_a_stopped_run_saves_what_it_has(number, occupied, model, tone_manifest, tmp_path, monkeypatch):
    output, handler = tmp_path / "out", signal.getsignal(number)
    earlier = contents(untrained_model(output, (0, 1))) if occupied else None
    signal_at(monkeypatch, 3, number)
    manifest = few_clips(tone_manifest, tmp_path)
    result = tachy("adapt", manifest, "-o", output, "--model", model, "--device", "cpu", "--steps", 100)
    report, saved = json.loads(result.stdout), output / "stopped" if occupied else output
    assert (result.exit_code, report["steps"], report["stopped"]) == (130, 3, True)
    assert report["output"] == str(saved) and "Stopped at step 3 of 100" in result.stderr
    assert load_checkpoint(saved).fingerprint != load_checkpoint(model).fingerprint
    assert signal.getsignal(number) == handler and (not occupied or contents(output) == earlier)


def test_a_second_interruption_ends_it_at_once(model, tone_manifest, tmp_path, monkeypatch):
    signal_at(monkeypatch, 1, signal.SIGINT, signal.SIGINT)
    result = adapt_briefly(few_clips(tone_manifest, tmp_path), tmp_path / "new", model)
    assert (result.exit_code, result.stdout) == (130, "") and not (tmp_path / "new").exists()


def test_a_wild_learning_rate_leaves_the_earlier_model(teach, tone_manifest, tmp_path):
    manifest = tone_manifest.with_name("ten.jsonl")
    manifest.write_text("\n".join(tone_manifest.read_text().splitlines()[:10]))
    earlier = untrained_model(tmp_path / "earlier", (0, 1))
    files, arguments = contents(earlier), ("--device", "cpu", "--steps", 5, "--learning-rate", 3)
    result = tachy("adapt", manifest, "-o", earlier, "--model", teach(()).after, *arguments)
    assert (result.exit_code, result.stdout) == (2, "") and "broke the model" in result.stderr
    assert contents(earlier) == files


def test_the_manifests_language_chooses_the_scoring_as_in_eval(teach, tone_manifest, tmp_path):
    # Only the English normaliser joins "o o" into a number, and the text alone does not look English.
    manifest = few_clips(tone_manifest, tmp_path, text="o o o o ba", lang="en")
    model = teach(()).after
    before = json.loads(adapt_briefly(manifest, tmp_path / "new", model).stdout)["wer_before"]
    (aside,) = choose_set_aside(read_lessons(manifest, load_checkpoint(model), None, pytest.fail))
    manifest.write_text(manifest.read_text().splitlines()[aside])
    assert before == json.loads(tachy("eval", manifest, "--model", model, "--device", "cpu").stdout)["wer"]


@pytest.mark.parametrize(
    ("texts", "taught"),
    [
        (["HE WENT HOME AGAIN", "OK"], ["he went home again", "ok"]),
        (
            ["HE WENT HOME AGAIN", "Ask IBM", "IBM", "A B C D E"],
            ["he went home again", "Ask IBM", "IBM", "A B C D E"],
        ),
    ],
)
def test_a_corpus_in_capitals_is_lowered_alone_or_among_other_clips(texts, taught, model, tmp_path):
    vocabulary = Vocabulary((*CHARACTERS, *map(str.upper, CHARACTERS[2:])))
    manifest = tmp_path / "m.jsonl"
    manifest.write_text("\n".join(json.dumps({"audio_filepath": "a.wav", "text": text}) for text in texts))
    lessons = read_lessons(
        manifest, replace(load_checkpoint(model), vocabulary=vocabulary), None, pytest.fail
    )
    assert [decode(vocabulary, lesson.labels) for lesson in lessons] == taught


def test_a_parakeet_file_adapts_by_the_strength_given(tone_manifest, tmp_path):
    manifest = tone_manifest.with_name("few.jsonl")
    manifest.write_text("\n".join(tone_manifest.read_text().splitlines()[:4]))
    original, changes = load_checkpoint(PARAKEET), []
    for strength in (1, 0.25):
        arguments = (
            "--model",
            PARAKEET,
            "--device",
            "cpu",
            "--threads",
            1,
            "--steps",
            3,
            "--strength",
            strength,
        )
        assert tachy("adapt", manifest, "-o", tmp_path, *arguments).exit_code == 0
        adapted = load_checkpoint(tmp_path)
        assert adapted.vocabulary == original.vocabulary
        changes.append(adapted.weights["joint.out.weight"] - original.weights["joint.out.weight"])
    assert np.abs(changes[0]).max() > 1e-3
    np.testing.assert_allclose(changes[1], changes[0] / 4, atol=1e-5)


def test_a_repeated_clip_is_never_both_learnt_and_scored(model, tone_manifest):
    lessons = read_lessons(tone_manifest, load_checkpoint(model), None, pytest.fail)
    aside = choose_set_aside(lessons * 2)
    assert len(aside) == 20 and {index % 100 + 100 for index in aside} < aside


@pytest.mark.parametrize(
    ("extra", "text", "spelling"),
    [
        (
            "",
            "Don\u2019t  say \u2018Caf\u00e9\u2019\u2014well-known, \ufb01ne.",
            "don't say cafe well known fine",
        ),
        ("", "Stra\u00dfe co\u00adop e\u0301", "strasse coop e"),
        ("", "room 12", None),
        ("", "\u043c\u0438\u0440", None),
        ("C\u00e9.,12", "Cafe\u0301, Room 12.", "Caf\u00e9, room 12."),
    ],
)
def test_text_is_brought_as_near_as_the_vocabulary_allows(extra, text, spelling):
    assert Labeller(Vocabulary((*CHARACTERS, *extra))).spelling(text) == spelling
