"""NeMo's ONNX exports of the default model for both peers, in fp32 and in int8.

    python benchmarks/cpu_peers/export.py FOLDER

It needs nemo_toolkit[asr] and about 10 GB of memory, and leaves 3 GB in FOLDER. The weights are those that
tachy reads. Each peer gets the graphs, vocabulary and settings that it expects, and they share the encoder.
The int8 files follow sherpa-onnx's recipe for this model.
"""

import argparse
import json
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic

from tachy_engines.checkpoints import DEFAULT_MODEL, load_checkpoint

sys.path.append(str(Path(__file__).resolve().parents[2] / "scripts"))

ENCODER = "encoder-model"


def write_checkpoint(scratch: Path, folder: Path) -> None:
    from seeding.nemo_format import write_nemo
    from seeding.weights import seeded_vocabulary

    model = load_checkpoint(DEFAULT_MODEL)
    # The graphs do not depend on the pieces, which the peers read from vocab.txt.
    pieces = seeded_vocabulary(model.config.head.blank).pieces
    write_nemo(model.config, model.weights, pieces, scratch / "model.nemo")
    lines = [f"{piece} {index}\n" for index, piece in enumerate([*model.vocabulary.pieces, "<blk>"])]
    (folder / "vocab.txt").write_text("".join(lines), encoding="utf-8")
    settings = {
        "model_type": "nemo-conformer-tdt",
        "features_size": model.config.encoder.mel.bands,
        "subsampling_factor": 1 << model.config.encoder.subsampling_stages,
    }
    (folder / "config.json").write_text(json.dumps(settings), encoding="utf-8")


def export_graphs(scratch: Path, folder: Path) -> None:
    from nemo.collections.asr.models import ASRModel

    model = ASRModel.restore_from(str(scratch / "model.nemo"), map_location="cpu").eval()
    # sherpa-onnx calls the decoder and the joint apart; onnx-asr takes NeMo's fused pair.
    model.decoder.export(str(folder / "decoder.onnx"))
    model.joint.export(str(folder / "joiner.onnx"))
    model.export(str(scratch / "model.onnx"))
    shutil.move(scratch / "decoder_joint-model.onnx", folder)


def gather_encoder(scratch: Path, folder: Path) -> None:
    """NeMo leaves a file for each tensor. sherpa-onnx reads its settings from the encoder's metadata."""
    config, encoder = load_checkpoint(DEFAULT_MODEL).config, onnx.load(scratch / f"{ENCODER}.onnx")
    settings = {
        "model_type": "EncDecRNNTBPEModel",
        "version": 2,
        "url": DEFAULT_MODEL,  # It knows a TDT model by the "tdt" here.
        "vocab_size": config.head.blank,
        "feat_dim": config.encoder.mel.bands,
        "normalize_type": "per_feature",
        "subsampling_factor": 1 << config.encoder.subsampling_stages,
        "pred_rnn_layers": config.head.predictor_layers,
        "pred_hidden": config.head.predictor_width,
    }
    onnx.helper.set_model_props(encoder, {name: str(value) for name, value in settings.items()})
    weights = folder / f"{ENCODER}.onnx.data"
    weights.unlink(missing_ok=True)  # onnx would append to it.
    onnx.save(encoder, folder / f"{ENCODER}.onnx", save_as_external_data=True, location=weights.name)


def quantise(scratch: Path, folder: Path) -> None:
    for name in (ENCODER, "decoder", "joiner", "decoder_joint-model"):
        kind = QuantType.QUInt8 if name == ENCODER else QuantType.QInt8
        quantize_dynamic(folder / f"{name}.onnx", folder / f"{name}.int8.onnx", weight_type=kind)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for step in (write_checkpoint, export_graphs, gather_encoder, quantise):
            with ProcessPoolExecutor(1) as process:  # Which gives back all of the step's memory.
                process.submit(step, Path(scratch), folder).result()


if __name__ == "__main__":
    main()
