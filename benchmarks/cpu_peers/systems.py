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
    def __init__(self, folder: Path, threads: int) -> None:
        import tachy

        self.versions = {"version": version("tachy"), "onnxruntime": version("onnxruntime")}
        self._recognizer = tachy.load(folder / "model.nemo", "cpu", threads=threads)

    def texts(self, clips: list, batch: None) -> list[str]:
        """It makes its own batches."""
        return [transcript.text for transcript in self._recognizer.transcribe_many(clips)]

    def token_count(self, clips: list) -> int:
        from tachy_engines.backend import Clip

        futures = [self._recognizer.scheduler.submit(Clip(clip)) for clip in clips]
        return sum(len(future.result().ids) for future in futures)


class OnnxAsr:
    def __init__(self, folder: Path, threads: int) -> None:
        import onnx_asr
        import onnxruntime

        self.versions = {"version": version("onnx-asr"), "onnxruntime": version("onnxruntime")}
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        self._model = onnx_asr.load_model(
            "nemo-conformer-tdt", folder, sess_options=settings, providers=["CPUExecutionProvider"]
        )

    def texts(self, clips: list, batch: int) -> list[str]:
        return in_batches(clips, batch, self._model.recognize)

    def token_count(self, clips: list) -> int:
        return sum(len(self._model.with_timestamps().recognize(clip).tokens) for clip in clips)


class SherpaOnnx:
    def __init__(self, folder: Path, threads: int) -> None:
        import sherpa_onnx

        self.versions = {"version": version("sherpa-onnx"), "onnxruntime": sherpa_onnx.onnxruntime_version}
        os.chdir(folder)  # Some releases look for the encoder's weights in the working folder.
        self._recognizer = sherpa_onnx.OfflineRecognizer.from_transducer(
            "encoder-model.onnx",
            "decoder.onnx",
            "joiner.onnx",
            "vocab.txt",
            num_threads=threads,
            model_type="nemo_transducer",
        )

    def texts(self, clips: list, batch: int) -> list[str]:
        return [result.text.strip() for result in in_batches(clips, batch, self._recognize)]

    def token_count(self, clips: list) -> int:
        return sum(len(result.tokens) for result in in_batches(clips, 1, self._recognize))

    def _recognize(self, clips: list) -> list:
        streams = [self._recognizer.create_stream() for _ in clips]
        for stream, clip in zip(streams, clips, strict=True):
            stream.accept_waveform(SAMPLE_RATE, clip)
        self._recognizer.decode_streams(streams)
        return [stream.result for stream in streams]


SYSTEMS = {"tachy": Tachy, "onnx-asr": OnnxAsr, "sherpa-onnx": SherpaOnnx}
