"""The seeded parakeet-tdt-0.6b-v3 shape as a .nemo file, and NeMo's ONNX exports of it for both peers.

    python benchmarks/cpu_peers/export.py FOLDER

It needs nemo_toolkit[asr], and leaves 5 GB in FOLDER. Each peer gets the graphs, vocabulary and
settings that its authors' own recipe gives. Both recipes export the encoder alike, so they share that file.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import onnx
from nemo.collections.asr.models import ASRModel

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "benchmarks"), str(ROOT / "scripts")]
from seeded_model import BIASES  # noqa: E402
from seeding.nemo_format import write_nemo  # noqa: E402
from seeding.shapes import PUBLISHED_SHAPES  # noqa: E402
from seeding.weights import seeded_vocabulary, seeded_weights  # noqa: E402

SHAPE = "parakeet-tdt-0.6b-v3"
CONFIG = PUBLISHED_SHAPES[SHAPE]


def write_checkpoint(path: Path) -> None:
    weights = seeded_weights(CONFIG, seed=0)
    weights["joint.out.bias"][CONFIG.head.blank :] = BIASES[SHAPE]
    write_nemo(CONFIG, weights, seeded_vocabulary(CONFIG.head.blank).pieces, path)


def export_graphs(checkpoint: Path, scratch: Path, folder: Path) -> None:
    model = ASRModel.restore_from(str(checkpoint), map_location="cpu").eval()
    pieces = [*model.joint.vocabulary, "<blk>"]
    lines = [f"{piece} {index}\n" for index, piece in enumerate(pieces)]
    (folder / "vocab.txt").write_text("".join(lines), encoding="utf-8")
    # sherpa-onnx calls the decoder and the joint apart; onnx-asr takes NeMo's fused pair.
    model.decoder.export(str(folder / "decoder.onnx"))
    model.joint.export(str(folder / "joiner.onnx"))
    model.export(str(scratch / "model.onnx"))
    shutil.move(scratch / "decoder_joint-model.onnx", folder)


def gather_encoder(scratch: Path, folder: Path) -> None:
    """NeMo leaves a file for each tensor. sherpa-onnx reads its settings from the encoder's metadata."""
    encoder = onnx.load(scratch / "encoder-model.onnx")
    settings = {
        "model_type": "EncDecRNNTBPEModel",
        "version": 2,
        "url": SHAPE,  # It knows a TDT model by the "tdt" here.
        "vocab_size": CONFIG.head.blank,
        "feat_dim": CONFIG.encoder.mel.bands,
        "normalize_type": "per_feature",
        "subsampling_factor": 1 << CONFIG.encoder.subsampling_stages,
        "pred_rnn_layers": CONFIG.head.predictor_layers,
        "pred_hidden": CONFIG.head.predictor_width,
    }
    onnx.helper.set_model_props(encoder, {name: str(value) for name, value in settings.items()})
    weights = folder / "encoder-model.onnx.data"
    weights.unlink(missing_ok=True)  # onnx would append to it.
    onnx.save(encoder, folder / "encoder-model.onnx", save_as_external_data=True, location=weights.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    write_checkpoint(folder / "model.nemo")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        export_graphs(folder / "model.nemo", Path(scratch), folder)
        gather_encoder(Path(scratch), folder)
    settings = {
        "model_type": "nemo-conformer-tdt",
        "features_size": CONFIG.encoder.mel.bands,
        "subsampling_factor": 1 << CONFIG.encoder.subsampling_stages,
    }
    (folder / "config.json").write_text(json.dumps(settings), encoding="utf-8")


if __name__ == "__main__":
    main()
