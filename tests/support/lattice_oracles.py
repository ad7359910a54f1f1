"""The cases on which torchaudio's and NeMo's results are stored. scripts/make-loss-fixtures writes them."""

from pathlib import Path

from support.lattice_reference import make_case

STORED = Path(__file__).resolve().parents[1] / "lattice" / "oracles.npz"

CASES = {
    "torchaudio": ("rnnt", {"blank": 2}),
    "torchaudio_clamp": ("rnnt", {"blank": 5, "clamp": 0.1}),
    "nemo_fastemit": ("rnnt", {"blank": 5, "fastemit": 0.3}),
    "nemo_fastemit_clamp": ("rnnt", {"blank": 0, "fastemit": 0.01, "clamp": 0.2}),
    "nemo_tdt": ("tdt", {"blank": 5, "durations": (0, 1, 2, 3, 4)}),
    "nemo_tdt_sigma_fastemit": (
        "tdt",
        {"blank": 5, "durations": (0, 1, 2, 4), "sigma": 0.05, "fastemit": 0.3},
    ),
}


def oracle_case(name):
    kind, options = CASES[name]
    return make_case(kind, [7, 4], [2, 3], 6, options["blank"], options.get("durations", ()), seed=11)
