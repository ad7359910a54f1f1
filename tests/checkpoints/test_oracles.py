"""Tiny checkpoints written by NeMo and by transformers give here what they give there."""

import json
import subprocess
import sys
from contextlib import closing

import numpy as np
import onnxruntime
import pytest

import tachy
from support.oracles import SAMPLE, Oracle, oracle_names, relative_error
from support.reference_text import decode
from tachy_engines.backend import Chunks
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.chunk_size import with_chunk_size
from tachy_engines.devices import open_backend, resolve_devices
from tachy_engines.encoder import open_encoder
from tachy_engines.graphs.builder import Graph
from tachy_engines.graphs.mel import clip_features
from tachy_engines.options import EngineOptions

OPTIONS = EngineOptions(precision="fp32", max_clip_seconds=10, batch_seconds=40, threads=1, max_streams=2)
EVERY = oracle_names("nemo") + oracle_names("transformers")
STREAMING = [name for name in oracle_names("nemo") if "streaming" in name]
ON_GPU = [
    "nemo/parakeet-tdt-0.6b-v3",
    "nemo/parakeet-rnnt-0.6b",
    "nemo/nemotron-3.5-asr-streaming-0.6b",
    "nemo/band-and-bytes",
]
"""Between them they have every part of the graphs."""
ON_DEVICES = pytest.mark.parametrize(
    ("name", "target"),
    [(name, "cpu") for name in EVERY]
    + [pytest.param(name, "cuda", marks=pytest.mark.gpu) for name in ON_GPU],
)


def opened(checkpoint, target):
    return closing(open_backend(checkpoint, resolve_devices(target)[0], OPTIONS))


def assert_same_tokens(tokens, expected, checkpoint):
    assert tokens.ids.tolist() == expected["ids"]
    assert tokens.frames.tolist() == expected["frames"]
    if "spans" in expected:
        assert tokens.spans.tolist() == expected["spans"]
    if "text" in expected:
        assert decode(checkpoint.vocabulary, tokens.ids) == expected["text"]


@pytest.mark.parametrize("name", EVERY)
def test_features(name, shared, tmp_path):
    oracle = Oracle(name)
    checkpoint = load_checkpoint(oracle.path)
    clips = oracle.clips(checkpoint, shared)
    lengths = np.array([len(clip.samples) for clip in clips.values()], np.int32)
    padded = np.stack([np.pad(c.samples, (0, lengths.max() - len(c.samples))) for c in clips.values()])
    graph, mel = Graph("front end"), checkpoint.config.encoder.mel
    inputs = (
        graph.input("samples", np.float32, ["rows", "samples"]),
        graph.input("lengths", np.int32, ["rows"]),
    )
    graph.output(
        "features", clip_features(*inputs, mel, checkpoint.weights)[0], ["rows", "frames", mel.bands]
    )
    graph.save(tmp_path / "graph.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "graph.onnx")
    (features,) = session.run(None, {"samples": padded, "lengths": lengths})
    for clip, found in zip(clips, features, strict=True):
        assert not found[oracle.results[clip]["mel_frames"] :].any()
        assert relative_error(found[oracle.arrays[f"{clip}.rows"]], oracle.arrays[f"{clip}.features"]) < 1e-4


@ON_DEVICES
def test_encoder_output(name, target, shared):
    oracle = Oracle(name)
    checkpoint = load_checkpoint(oracle.path)
    clips = oracle.clips(checkpoint, shared)
    with open_encoder(checkpoint, target, OPTIONS) as encoder:
        for clip, encoded in zip(clips, encoder.encode(list(clips.values())), strict=True):
            assert relative_error(encoded, oracle.arrays[f"{clip}.encoded"]) < 1e-4


@ON_DEVICES
def test_tokens_frames_and_text(name, target, shared):
    oracle = Oracle(name)
    checkpoint = load_checkpoint(oracle.path)
    clips = oracle.clips(checkpoint, shared)
    with opened(checkpoint, target) as backend:
        names, rows = list(clips), backend.shapes[-1].rows
        for batch in (names[first : first + rows] for first in range(0, len(names), rows)):
            for clip, tokens in zip(batch, backend.step([clips[n] for n in batch]).result(), strict=True):
                assert_same_tokens(tokens, oracle.results[clip], checkpoint)


@pytest.mark.parametrize(
    ("name", "chunk_ms"), [(name, int(ms)) for name in STREAMING for ms in Oracle(name).expected["streams"]]
)
def test_a_stream_gives_the_tokens_of_nemos_streaming_loop(name, chunk_ms, device, shared):
    oracle = Oracle(name)
    expected = oracle.expected["streams"][str(chunk_ms)]
    checkpoint = with_chunk_size(load_checkpoint(oracle.path), chunk_ms)
    clip = oracle.clips(checkpoint, shared)[expected["clip"]]
    samples = clip.samples[: expected["samples"]]
    with opened(checkpoint, device) as backend:
        size, lead = backend.live.chunk_samples, backend.live.lead_samples
        count = -(-checkpoint.config.encoder.frames(len(samples)) // backend.live.chunk_frames)
        padded = np.pad(samples, (lead, size))
        parts = []
        for number in range(count):
            position = np.array([[0], [number], [len(samples)]], np.int64)
            chunks = Chunks(
                padded[None, number * size : (number + 1) * size], *position, [None], [clip.prompt]
            )
            parts += backend.step_live(chunks).result()
    assert_same_tokens(type(parts[0])(*map(np.concatenate, zip(*parts, strict=True))), expected, checkpoint)


@pytest.mark.parametrize("name", oracle_names("nemo"))
def test_a_transcript_has_nemos_text(name):
    oracle = Oracle(name)
    with tachy.load(oracle.path, "cpu", threads=1) as recognizer:
        transcript = recognizer.transcribe(oracle.samples("sample"))
    # Seeded byte pieces are often not UTF-8, and where the marks for those go is not compared.
    found, expected = (
        text.replace("\ufffd", "") for text in (transcript.text, oracle.results["sample"]["text"])
    )
    assert found == " ".join(expected.split())


def test_the_command_line_needs_no_oracle():
    oracle = Oracle("nemo/parakeet-tdt_ctc-110m")
    program = (
        "import sys; sys.modules.update(torch=None, nemo=None, transformers=None); "
        "from tachy.cli import main; main()"
    )
    arguments = ["transcribe", SAMPLE, "--model", oracle.path, "--format", "jsonl"]
    command = [sys.executable, "-c", program, *arguments, "--device", "cpu", "--threads", "1"]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    assert json.loads(output)["text"] == " ".join(oracle.results["sample"]["text"].split())
