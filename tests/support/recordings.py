"""Recordings made on the spot, in the formats that people bring."""

import io

import av
import numpy as np
import soundfile


def tone(seconds, rate=16_000, hertz=440.0, level=0.3):
    return (level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def sweep(seconds, rate=16_000):
    """From 200 to 3,000 Hz, so that each moment differs from the others."""
    time = np.arange(round(seconds * rate)) / rate
    return (0.3 * np.sin(2 * np.pi * (200 * time + 1400 * time**2 / seconds))).astype(np.float32)


def pitch(samples):
    return np.abs(np.fft.rfft(samples * np.hanning(len(samples)))).argmax() * 16_000 / len(samples)


def rms(samples):
    return float(np.sqrt(np.mean(np.square(samples, dtype=np.float64))))


def plain(samples, rate=16_000, container="WAV", subtype="PCM_16", **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=container, **options)
    return file.getvalue()


class Pipe:
    """A file that cannot seek."""

    def __init__(self, data=b""):
        self.data = io.BytesIO(data)

    def read(self, size=-1):
        return self.data.read(min(size, 50_000))

    def write(self, data):
        return self.data.write(data)


def compressed(
    samples, rate, container, codec, *, piped=False, options=None, layout=None, pause=(0, 0), **settings
):
    """`samples` is [frames] or [frames, channels]. `pause` is (at, seconds): a jump in the timestamps."""
    planes = np.ascontiguousarray(samples.reshape(len(samples), -1).T)
    layout = layout or {1: "mono", 2: "stereo"}[len(planes)]
    file = Pipe() if piped else io.BytesIO()
    with av.open(file, "w", container, container_options=options or {}) as output:
        track = output.add_stream(codec, rate=rate, layout=layout, **settings)
        frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
        frame.sample_rate, frame.pts = rate, 0
        for packet in [*track.encode(frame), *track.encode(None)]:
            if pause[1] and packet.pts * packet.time_base >= pause[0]:
                packet.pts = packet.dts = packet.pts + round(pause[1] / packet.time_base)
            output.mux(packet)
    return (file.data if piped else file).getvalue()


def with_tracks(*tracks, container="matroska", codec="flac"):
    """Each track is its samples at 16 kHz, its language tag and the names of its flags."""
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        streams = [output.add_stream(codec, rate=16_000, layout="mono") for _ in tracks]
        for stream, (_, language, *flags) in zip(streams, tracks, strict=True):
            stream.metadata["language"] = language
            stream.disposition = sum(av.stream.Disposition[flag].value for flag in flags)
        for stream, (samples, *_) in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
            frame.sample_rate, frame.pts = 16_000, 0
            output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def video(samples=None, sound_starts=0.0):
    """Two seconds of picture in Matroska, with sound at 16 kHz if there are `samples`."""
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as output:
        picture = output.add_stream("mpeg4", rate=5, width=32, height=32)
        sound = None if samples is None else output.add_stream("flac", rate=16_000, layout="mono")
        for index in range(10):
            image = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), "rgb24")
            image.pts = index
            output.mux(picture.encode(image))
        output.mux(picture.encode(None))
        if sound is not None:
            frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
            frame.sample_rate, frame.pts = 16_000, round(sound_starts * 16_000)
            output.mux([*sound.encode(frame), *sound.encode(None)])
    return file.getvalue()
