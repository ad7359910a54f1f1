"""A .nemo file: a tar of a config, torch's weights and a tokenizer. It is read in place, never unpacked."""

import gzip
import mmap
import re
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from tachy_engines.checkpoints.assembly import assemble
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.checkpoints.nemo_config import (
    check_transducer,
    nemo_config,
    parse_nemo_yaml,
    tokenizer_name,
)
from tachy_engines.checkpoints.tensors import Stored, refuse_lfs_pointer
from tachy_engines.checkpoints.tokenizer_files import sentencepiece_vocabulary
from tachy_engines.checkpoints.torch_zip import read_state_dict
from tachy_engines.errors import ModelError

MAX_SMALL_MEMBER_BYTES = 32 << 20
MAX_EXPANSION = 20
"""Weights barely compress, so a file that grows more than this is not a model."""


def read_nemo(path: Path, name: str) -> Checkpoint:
    try:
        with _plain_tar(path) as file, tarfile.open(fileobj=file, mode="r:") as tar:
            data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            members = {PurePosixPath(m.name).name: m for m in tar if m.isreg() and not m.issparse()}
            root = parse_nemo_yaml(_small_member(data, members, "model_config.yaml"))
            check_transducer(root)
            vocabulary = sentencepiece_vocabulary(_small_member(data, members, tokenizer_name(root)))
            config = nemo_config(root, len(vocabulary.pieces))
            weights = _member(data, members, "model_weights.ckpt")
            weights_file = tar.extractfile(members["model_weights.ckpt"])
            assert weights_file is not None
            stored = read_state_dict(weights_file, weights, path)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ModelError(
            f"It is not a .nemo file, or is damaged or cut short ({error}). "
            "Download it again; for a transformers or tachy model, give its folder."
        ) from None
    return assemble(name, config, _canonical(stored), vocabulary, files=[path])


@contextmanager
def _plain_tar(path: Path) -> Iterator[IO[bytes]]:
    """The file itself or, if it is gzipped, a nameless temporary copy that can be mapped."""
    with path.open("rb") as file:
        start = file.read(64)
        file.seek(0)
        refuse_lfs_pointer(path, start)
        if not start.startswith(b"\x1f\x8b"):
            yield file
            return
        limit = MAX_EXPANSION * path.stat().st_size + MAX_SMALL_MEMBER_BYTES
        with gzip.open(file) as packed, tempfile.TemporaryFile() as plain:
            while block := packed.read(1 << 20):
                plain.write(block)
                if plain.tell() > limit:
                    raise ModelError(f"It unpacks to over {MAX_EXPANSION} times its size, as no model does.")
            plain.seek(0)
            yield plain


def _member(data: memoryview, members: dict[str, tarfile.TarInfo], name: str) -> memoryview:
    if name not in members:
        raise ModelError(f"It holds no {name}. Download it again, or save it again with NeMo's save_to.")
    member = members[name]
    return data[member.offset_data : member.offset_data + member.size]


def _small_member(data: memoryview, members: dict[str, tarfile.TarInfo], name: str) -> bytes:
    content = _member(data, members, name)
    if len(content) > MAX_SMALL_MEMBER_BYTES:
        raise ModelError(f"Its {name} is larger than {MAX_SMALL_MEMBER_BYTES >> 20} MB, as no model's is.")
    return bytes(content)


def _canonical(stored: Stored) -> Stored:
    # The last layer of the joint is at index 2 if a dropout precedes it.
    return {
        re.sub(r"^joint\.joint_net\.[12]\.", "joint.out.", name): tensor
        for name, tensor in stored.items()
        if not name.startswith("ctc_decoder.") and not name.endswith(".num_batches_tracked")
    }
