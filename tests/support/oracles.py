"""What NeMo and transformers computed from the fixtures, which scripts/make-oracle-fixtures writes."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from tachy_engines.backend import Clip

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures" / "oracles"
SAMPLE = FIXTURES / "sample.flac"
"""Synthesised with the same voice as the packaged clip."""
NEMO_FILE = FIXTURES / "nemo" / "parakeet-tdt-0.6b-v3.nemo"
TRANSFORMERS_FOLDER = FIXTURES / "transformers" / "parakeet-tdt-0.6b-v3"
SHARDED_FOLDER = FIXTURES / "transformers" / "parakeet-rnnt-0.6b"


@dataclass
class Oracle:
    name: str
    """Such as nemo/parakeet-rnnt-0.6b."""

    def __post_init__(self):
        self.path = FIXTURES / (self.name + ".nemo" * self.name.startswith("nemo/"))
        self.expected = json.loads((FIXTURES / f"{self.name}.json").read_bytes())
        self.results = self.expected["clips"]
        with np.load(FIXTURES / f"{self.name}.npz") as arrays:
            self.arrays = dict(arrays)

    def samples(self, clip, shared=None):
        path = SAMPLE if clip.startswith("sample") else shared / "speech" / "sample" / f"{clip}.flac"
        samples = soundfile.read(path, dtype="float32")[0][: self.results[clip]["samples"]]
        digest = hashlib.sha256(samples.tobytes()).hexdigest()
        assert digest.startswith(self.results[clip]["digest"]), f"{clip} has changed: regenerate the fixtures"
        return samples

    def clips(self, checkpoint, shared=None):
        """Those that ship with the package, and with `shared` the real speech too."""
        prompt = checkpoint.config.encoder.prompts.get("auto", 0)
        names = [name for name in self.results if shared or name.startswith("sample")]
        return {name: Clip(self.samples(name, shared), prompt=prompt) for name in names}


def oracle_names(kind):
    names = [f"{kind}/{path.stem}" for path in sorted((FIXTURES / kind).glob("*.json"))]
    assert names, f"no fixtures in {FIXTURES / kind}"
    return names


def relative_error(actual, expected):
    """The largest error, over the largest value."""
    assert actual.shape == expected.shape
    return np.abs(actual - expected).max() / np.abs(expected).max()
