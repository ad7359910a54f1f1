"""Synthesise a domain that a model trained on audiobooks gets wrong: short requests full of product names.

    pip install piper-tts
    python benchmarks/product_speech.py FOLDER [--clips 360]

Writes Opus clips and three manifests. `train` is in two voices. `test` has other sentences in those
voices, and `test-new-voice` in a third. The test sentences use the same names in wordings of their own.
"""

import argparse
import json
import random
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
NAMES = """
    kubernetes grafana postgres terraform ansible jenkins kafka redis docker prometheus datadog splunk
    cassandra kibana tableau salesforce zendesk shopify figma jira bitbucket cloudflare heroku netlify
    twilio pytorch numpy django webpack okta
""".split()  # noqa: SIM905
TRAIN_WORDINGS = (
    "restart {} and then check {}",
    "we moved from {} to {} last year",
    "is {} faster than {}",
    "{} cannot reach {} any more",
    "please upgrade {} before {}",
    "the {} team asked about {}",
    "connect {} with {} today",
    "{} and {} are both down",
    "who looks after {} or {}",
    "send the logs of {} into {}",
    "i prefer {} over {}",
    "our bill for {} is higher than for {}",
    "{} broke when {} was installed",
    "show me {} next to {}",
    "they replaced {} by {}",
    "does {} work without {}",
)
TEST_WORDINGS = (
    "why is {} waiting for {}",
    "open {} but close {}",
    "{} needs a newer {}",
    "nobody here likes {} as much as {}",
    "try {} if {} fails again",
    "tell her that {} depends on {}",
)


def load_voice(name):
    model, config = (hf_hub_download("rhasspy/piper-voices", VOICES[name] + end) for end in ("", ".json"))
    return PiperVoice.load(model, config)


def write_set(folder, name, count, wordings, voices):
    rng = random.Random(name)
    with (folder / f"{name}.jsonl").open("w", encoding="utf-8") as manifest:
        for index in range(count):
            text = rng.choice(wordings).format(*rng.sample(NAMES, 2))
            speaker = list(voices)[index % len(voices)]
            chunks = list(
                voices[speaker].synthesize(text, SynthesisConfig(length_scale=rng.uniform(0.9, 1.15)))
            )
            audio = np.concatenate([chunk.audio_float_array for chunk in chunks])
            audio = np.pad(0.7 * soxr.resample(audio, chunks[0].sample_rate, 16_000), 2400)
            file = f"{name}-{index}.opus"
            soundfile.write(folder / file, audio, 16_000, format="OGG", subtype="OPUS")
            row = {"audio_filepath": file, "duration": len(audio) / 16_000, "text": text, "speaker": speaker}
            print(json.dumps(row), file=manifest, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--clips", type=int, default=360, help="to train on")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    known = {name: load_voice(name) for name in ("ljspeech", "john")}
    write_set(arguments.folder, "train", arguments.clips, TRAIN_WORDINGS, known)
    write_set(arguments.folder, "test", 60, TEST_WORDINGS, known)
    write_set(arguments.folder, "test-new-voice", 40, TEST_WORDINGS, {"cori": load_voice("cori")})


if __name__ == "__main__":
    main()
