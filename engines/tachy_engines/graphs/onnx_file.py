"""A graph's definition as an ONNX file. The onnx package loads slowly, so only writing imports it."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

OPSET = 20
IR_VERSION = 9
INLINE_BYTES = 1 << 16
"""Larger constants are saved beside the graph, which as a protobuf cannot pass 2 GB."""
PAGE = 4096
MOST_THREADS = 12

Constant = Callable[[], NDArray[Any]]
Keep = Callable[[memoryview], tuple[str, int]]
"""Saves a constant's bytes, on any thread, and gives the name of their file and their offset in it."""


class Node(NamedTuple):
    kind: str
    """With its domain in front, unless it is a standard operator."""
    name: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: Mapping[str, Any]


class Port(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: Sequence[int | str]


class Definition(NamedTuple):
    name: str
    nodes: list[Node]
    constants: dict[str, Constant]
    inputs: list[Port]
    outputs: list[Port]


def write_graph(definition: Definition, path: Path) -> None:
    """With all of its large constants in one file beside it."""
    weights_path, lock = path.with_suffix(".weights"), threading.Lock()
    with weights_path.open("wb") as weights:

        def keep(data: memoryview) -> tuple[str, int]:
            with lock:
                weights.write(bytes(-weights.tell() % PAGE))  # Aligned, so that it can be mapped.
                offset = weights.tell()
                weights.write(data)
            return weights_path.name, offset

        path.write_bytes(serialize(definition, keep))


def serialize(definition: Definition, keep: Keep) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    onnx_type = helper.np_dtype_to_tensor_dtype

    def tensor(name: str) -> TensorProto:
        array = definition.constants[name]()
        if array.nbytes <= INLINE_BYTES:
            return numpy_helper.from_array(array, name)
        stored = TensorProto(
            name=name, dims=array.shape, data_type=onnx_type(array.dtype), data_location=TensorProto.EXTERNAL
        )
        location, offset = keep(array.data.cast("B"))
        for key, value in {"location": location, "offset": offset, "length": array.nbytes}.items():
            stored.external_data.add(key=key, value=str(value))
        return stored

    def node(kind: str, name: str, inputs: Sequence[str], outputs: Sequence[str], given: Any) -> Any:
        domain, _, kind = kind.rpartition(".")
        attributes: Any = {k: onnx_type(v) if isinstance(v, np.dtype) else v for k, v in given.items()}
        return helper.make_node(kind, inputs, outputs, name, domain=domain or None, **attributes)

    def ports(described: list[Port]) -> list[Any]:
        return [helper.make_tensor_value_info(p.name, onnx_type(p.dtype), p.shape) for p in described]

    def tensors(names: list[str]) -> list[TensorProto]:
        return [tensor(name) for name in names]

    # NumPy frees the GIL while it converts. Most constants are tiny, so each task takes a share of them.
    names, threads = list(definition.constants), min(MOST_THREADS, os.cpu_count() or 1)
    shares = [names[start : start + 64] for start in range(0, len(names), 64)]
    with ThreadPoolExecutor(threads, "tachy-weights") as pool:
        constants = [each for share in pool.map(tensors, shares) for each in share]
    nodes = [node(*each) for each in definition.nodes]
    graph = helper.make_graph(
        nodes, definition.name, ports(definition.inputs), ports(definition.outputs), constants
    )
    others = sorted({each.domain for each in nodes} - {""})
    opsets = [helper.make_opsetid("", OPSET), *(helper.make_opsetid(domain, 1) for domain in others)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()
