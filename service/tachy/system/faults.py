"""Faults of the machine, which say nothing of the input and may pass."""

import errno
import os
import tempfile

from tachy_engines.errors import TachyError

_ADVICE = {
    errno.EMFILE: "This process has all the files open that it may. Raise the limit with `ulimit -n`.",
    errno.ENFILE: "This machine has all the files open that it may. Close some, or raise fs.file-max.",
    errno.ENOMEM: "There is not enough memory. Free some, or raise the limit of the process or container.",
    errno.ENOSPC: "The disk is full. Free some space.",
    errno.EDQUOT: "The disk quota is used up. Free some space.",
    errno.EFBIG: "A file has reached the size that this process may write. Raise it with `ulimit -f`.",
}
_NO_THREAD = "No more threads can be started. Free some memory, or raise the limit with `ulimit -u`."


class MachineError(TachyError):
    """The machine has run out of something. The same input may do well later, or elsewhere."""


def machine_fault(error: BaseException) -> MachineError | None:
    """The fault of the machine that `error` stands for, if any."""
    match error:
        case MachineError():
            return error
        case MemoryError():
            return MachineError(_ADVICE[errno.ENOMEM])
        case OSError(errno=int(number)) if number in _ADVICE:
            return MachineError(_ADVICE[number])
        case RuntimeError() if str(error) == "can't start new thread":
            return MachineError(_NO_THREAD)
        case ImportError() if "failed to map segment" in str(error):
            return MachineError(_ADVICE[errno.ENOMEM])
        case ImportError():  # The loader of shared libraries gives only words.
            causes = (advice for number, advice in _ADVICE.items() if os.strerror(number) in str(error))
            return next(map(MachineError, causes), None)
    return None


def no_temporary_space(error: OSError) -> MachineError:
    """For any failure to write a temporary file: `tempfile` reports a lack of descriptors as no folder."""
    if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EFBIG):
        return MachineError(_ADVICE[error.errno])
    folder = tempfile.tempdir or os.environ.get("TMPDIR", "/tmp")
    return MachineError(
        f"The temporary folder {folder} cannot be written ({error.strerror or error}). "
        "Free some space there, or set TMPDIR to another."
    )
