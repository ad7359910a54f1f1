"""tachy and its two CPU peers behind one interface. Each imports its library only when it is opened."""

import os
from importlib.metadata import version
from pathlib import Path

SAMPLE_RATE = 16_000


def in_batches(clips: list, size: int, recognize) -> list:
    """Sorted by length first, as neither peer does that itself and padding would cost them."""
    order = sorted(range(len(clips)), key=lambda index: len(clips[index]))
    results = {}
    for start in range(0, len(order), size):
        batch = order[start : start + size]
        results.update(zip(batch, recognize([clips[index] for index in batch]), strict=True))
    return [results[index] for index in range(len(clips))]


class Tachy:
    def __init__(self, folder: Path, precision: str, threads: int) -> None:
        import tachy

        self.versions = {"version": version("tachy"), "onnxruntime": version("onnxruntime")}
        self._recognizer = tachy.load(device="cpu", precision=precision, threads=threads)

    def texts(self, clips: list, batch: None) -> list[str]:
        """It makes its own batches."""
        return [transcript.text for transcript in self._recognizer.transcribe_many(clips)]


class OnnxAsr:
    def __init__(self, folder: Path, precision: str, threads: int) -> None:
        import onnx_asr
        import onnxruntime

        self.versions = {"version": version("onnx-asr"), "onnxruntime": version("onnxruntime")}
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        self._model = onnx_asr.load_model(
            "nemo-conformer-tdt",
            folder,
            quantization="int8" if precision == "int8" else None,
            sess_options=settings,
            providers=["CPUExecutionProvider"],
        )

    def texts(self, clips: list, batch: int) -> list[str]:
        return in_batches(clips, batch, self._model.recognize)


class SherpaOnnx:
    def __init__(self, folder: Path, precision: str, threads: int) -> None:
        import sherpa_onnx

        self.versions = {"version": version("sherpa-onnx"), "onnxruntime": sherpa_onnx.onnxruntime_version}
        os.chdir(folder)  # Some releases look for the encoder's weights in the working folder.
        suffix = ".int8.onnx" if precision == "int8" else ".onnx"
        self._recognizer = sherpa_onnx.OfflineRecognizer.from_transducer(
            *(name + suffix for name in ("encoder-model", "decoder", "joiner")),
            "vocab.txt",
            num_threads=threads,
            model_type="nemo_transducer",
        )

    def texts(self, clips: list, batch: int) -> list[str]:
        return [result.text.strip() for result in in_batches(clips, batch, self._recognize)]

    def _recognize(self, clips: list) -> list:
        streams = [self._recognizer.create_stream() for _ in clips]
        for stream, clip in zip(streams, clips, strict=True):
            stream.accept_waveform(SAMPLE_RATE, clip)
        self._recognizer.decode_streams(streams)
        return [stream.result for stream in streams]


SYSTEMS = {"tachy": Tachy, "onnx-asr": OnnxAsr, "sherpa-onnx": SherpaOnnx}
