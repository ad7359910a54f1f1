"""The driver and its cards. It asks the driver itself, so that it works without the GPU packages."""

import ctypes
import sys
from typing import NamedTuple

OLDEST_CUDA = 13
"""The GPU extras are built for CUDA 13, which came with driver 580."""
TURING = 75
"""The oldest compute capability that CUDA 13 and TensorRT take."""
_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


class Card(NamedTuple):
    name: str
    architecture: int
    """The compute capability, such as 89."""


class Hardware(NamedTuple):
    cuda: tuple[int, int] | None
    """The latest version that the driver supports, if there is a driver."""
    cards: list[Card]

    def too_old(self, index: int) -> str | None:
        """Why a card cannot be used. The card comes first, as no new driver would help it."""
        name, architecture = self.cards[index]
        if architecture < TURING:
            return (
                f"cuda:{index} ({name}) has compute capability {architecture / 10}, and TensorRT needs 7.5 "
                "or more, as on a T4, a GeForce GTX 16 or RTX, or a later card."
            )
        if self.cuda and self.cuda[0] < OLDEST_CUDA:
            return (
                f"The NVIDIA driver supports CUDA {self.cuda[0]}.{self.cuda[1]}, and the GPU runtime needs "
                f"CUDA {OLDEST_CUDA}. Install driver 580 or newer."
            )
        return None

    def usable(self) -> list[int]:
        return [index for index in range(len(self.cards)) if not self.too_old(index)]


def find_hardware() -> Hardware:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Hardware(None, [])
    version = _number(driver, "cuDriverGetVersion")
    count = 0 if driver.cuInit(0) else _number(driver, "cuDeviceGetCount")
    return Hardware((version // 1000, version % 1000 // 10), [_card(driver, index) for index in range(count)])


def _card(driver: ctypes.CDLL, index: int) -> Card:
    device, name = _number(driver, "cuDeviceGet", index), ctypes.create_string_buffer(256)
    driver.cuDeviceGetName(name, len(name), device)
    major, minor = (_number(driver, "cuDeviceGetAttribute", part, device) for part in (_MAJOR, _MINOR))
    return Card(name.value.decode(errors="replace"), 10 * major + minor)


def _number(driver: ctypes.CDLL, function: str, *arguments: int) -> int:
    number = ctypes.c_int(0)
    getattr(driver, function)(ctypes.byref(number), *arguments)
    return number.value
