"""CUDA kernels, compiled at run time so that users need no toolkit."""

from collections.abc import Mapping
from pathlib import Path

from cuda.bindings import nvrtc

from tachy_engines.errors import DeviceError

KERNELS = Path(__file__).parent / "kernels"


def compile_kernels(
    path_or_source: str | Path, architecture: int, defines: Mapping[str, object] | None = None
) -> bytes:
    """A cubin for a compute capability such as 90."""
    is_path = isinstance(path_or_source, Path) or path_or_source.endswith(".cu")
    source = Path(path_or_source).read_text(encoding="utf-8") if is_path else str(path_or_source)
    flags = [f"--gpu-architecture=sm_{architecture}", "--std=c++17"]
    source = (
        "".join(f"#define {name} {value}\n" for name, value in (defines or {}).items()) + "#line 1\n" + source
    )
    status, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise DeviceError(f"NVRTC could not start ({status.name}). Reinstall nvidia-cuda-nvrtc.")
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
            nvrtc.nvrtcGetProgramLog(program, log)
            raise DeviceError(f"A kernel did not compile for sm_{architecture}:\n{log.decode()}")
        cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, cubin)
        return bytes(cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
