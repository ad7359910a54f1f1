"""What the machine lacks is never blamed on the audio."""

import errno
import io
import resource
import tempfile
from contextlib import contextmanager

import av
import numpy as np
import pytest

from support.recordings import plain
from tachy.audio import AudioError, ffmpeg, read_audio
from tachy.system.faults import MachineError, machine_fault

WAV = plain(np.zeros(1600, np.float32))


@contextmanager
def lowered(kind, value):
    soft, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (value, hard))
    try:
        yield
    finally:
        resource.setrlimit(kind, (soft, hard))


def test_no_descriptors(tmp_path):
    (tmp_path / "a.wav").write_bytes(WAV)
    with (tmp_path / "a.wav").open("rb") as file:
        for source in (WAV, tmp_path / "a.wav", file, io.BytesIO(WAV + bytes(20 << 20))):
            with pytest.raises(MachineError, match="ulimit -n"), lowered(resource.RLIMIT_NOFILE, 3):
                read_audio(source)


def test_no_temporary_folder_for_a_long_pipe(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(MachineError, match=r"gone cannot be written.*TMPDIR"):
        read_audio(io.BytesIO(WAV + bytes(20 << 20)))


def test_ffmpegs_lack_of_memory_is_the_files_fault_only_while_there_is_memory(monkeypatch):
    def fail(*_, **__):
        raise av.error.MemoryError(errno.ENOMEM, "Cannot allocate memory")

    monkeypatch.setattr(av, "open", fail)
    with pytest.raises(AudioError):
        read_audio(b"for FFmpeg")
    monkeypatch.setattr(ffmpeg, "_AMPLE_BYTES", 2**60)
    with pytest.raises(MemoryError):
        read_audio(b"for FFmpeg")


def test_other_errors_are_not_the_machines():
    assert machine_fault(ImportError("x.so: cannot open shared object file: Too many open files"))
    others = PermissionError(errno.EACCES, "no"), OSError(errno.EIO, "bad"), ImportError("no x"), ValueError()
    assert not any(map(machine_fault, others))
