"""A graph with calls to our own kernels, cut at those calls into graphs that TensorRT can take.

Their weights become inputs. So the graphs of one layer serve every layer, and they build in seconds.
"""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tachy_engines.batch_shapes import round_up
from tachy_engines.graphs.onnx_file import MOST_THREADS, Definition, Node, Port, serialize

KERNEL = "kernel"
FRAMES = "frames"
WEIGHTS, WORK = "weights", "work"
ALIGNMENT = 256

KeepWeight = Callable[[memoryview], str]
"""Saves its bytes, on any thread, and gives the name of their file."""


class Place(NamedTuple):
    region: str
    """WEIGHTS, WORK, or one of the whole graph's inputs and outputs."""
    offset: int = 0
    """In bytes. In WORK, in bytes for each frame that there is room for."""
    frame_bytes: int = 0
    """0 for a tensor that does not go by frames."""


class GraphRun(NamedTuple):
    graph: int
    tensors: dict[str, Place]


class KernelRun(NamedTuple):
    kernel: str
    over: str
    parts: int
    tensors: list[Place]
    numbers: list[int]


class StageGraph(NamedTuple):
    onnx: bytes
    input_shapes: dict[str, list[int | str]]


class Stages(NamedTuple):
    graphs: list[StageGraph]
    runs: list[GraphRun | KernelRun]
    weights: dict[str, int]
    """Each one's file, and its offset in WEIGHTS."""
    weight_bytes: int
    work_bytes: int
    """For each frame."""


def cut_into_stages(whole: Definition, keep: KeepWeight) -> Stages:
    ports = {port.name: port for port in (*whole.inputs, *whole.outputs)}
    places = {name: Place(name, 0, _frame_bytes(port)) for name, port in ports.items()}
    weights: dict[str, int] = {}
    weight_bytes = 0
    for port, file in _keep_weights(whole, keep):
        if file not in weights:
            weights[file] = weight_bytes
            weight_bytes += round_up(port.dtype.itemsize * math.prod(map(int, port.shape)), ALIGNMENT)
        ports[port.name], places[port.name] = port, Place(WEIGHTS, weights[file])

    groups = list(_groups(whole.nodes))
    last_use = {name: index for index, nodes in enumerate(groups) for node in nodes for name in node.inputs}
    graphs: list[StageGraph] = []
    runs: list[GraphRun | KernelRun] = []
    work = _Work()
    for index, nodes in enumerate(groups):
        inputs = list(dict.fromkeys(name for node in nodes for name in node.inputs if name in places))
        outputs = [n for node in nodes for n in node.outputs if n in ports or last_use.get(n, 0) > index]
        if nodes[0].kind == KERNEL:
            details = nodes[0].attributes
            made = [Port(outputs[0], details["written"], [FRAMES, *details["shape"]])]
        else:
            graph, made = _stage_graph(whole, nodes, [ports[name] for name in inputs], outputs)
            graphs += [] if graph in graphs else [graph]
        for port in made:
            if port.name not in places:
                ports[port.name], places[port.name] = port, work.take(_frame_bytes(port))
        tensors = [places[name] for name in (*inputs, *outputs)]
        if nodes[0].kind == KERNEL:
            runs.append(
                KernelRun(details["kernel"], details["over"], details["parts"], tensors, details["numbers"])
            )
        else:
            runs.append(GraphRun(graphs.index(graph), {f"t{n}": place for n, place in enumerate(tensors)}))
        work.give_back([places[name] for name in inputs if last_use[name] == index])
    return Stages(graphs, runs, weights, weight_bytes, work.size)


def _groups(nodes: list[Node]) -> Iterator[list[Node]]:
    """Each kernel alone, and the nodes between them."""
    for _, group in groupby(nodes, lambda node: node.kind == KERNEL and node.name):
        yield list(group)


def _frame_bytes(port: Port) -> int:
    return port.dtype.itemsize * math.prod(map(int, port.shape[1:])) if port.shape[0] == FRAMES else 0


def _keep_weights(whole: Definition, keep: KeepWeight) -> Iterator[tuple[Port, str]]:
    """With the names of their files. Sizes and single numbers stay in the graphs."""
    for_kernels = {name for node in whole.nodes if node.kind == KERNEL for name in node.inputs}

    def kept(name: str) -> tuple[Port, str] | None:
        array: NDArray[Any] = whole.constants[name]()
        if name not in for_kernels and (array.dtype.kind != "f" or not array.ndim):
            return None
        return Port(name, array.dtype, array.shape), keep(array.data.cast("B"))

    with ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1), "tachy-weights") as pool:
        yield from filter(None, pool.map(kept, whole.constants))


def _stage_graph(
    whole: Definition, nodes: list[Node], inputs: list[Port], outputs: list[str]
) -> tuple[StageGraph, list[Port]]:
    """Its tensors are numbered, inputs and outputs first, so that like stages give equal graphs."""
    import onnx

    names = {name: f"t{number}" for number, name in enumerate([*(port.name for port in inputs), *outputs])}
    stage = Definition("stage", [], {}, [port._replace(name=names[port.name]) for port in inputs], [])

    def renamed(name: str) -> str:
        return names.setdefault(name, f"t{len(names)}")

    for node in nodes:
        for name in node.inputs:
            if name not in names and name in whole.constants:
                stage.constants[renamed(name)] = whole.constants[name]
        operands, results = [*map(renamed, node.inputs)], [*map(renamed, node.outputs)]
        stage.nodes.append(node._replace(name=results[0], inputs=operands, outputs=results))

    model = onnx.shape_inference.infer_shapes(serialize(stage, _nothing_to_keep), strict_mode=True)
    inferred = {value.name: value for value in model.graph.value_info}
    made = []
    for name in outputs:
        model.graph.output.append(inferred[names[name]])
        tensor = inferred[names[name]].type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        made.append(Port(name, dtype, [FRAMES, *(size.dim_value for size in tensor.shape.dim[1:])]))
    del model.graph.value_info[:]
    return StageGraph(model.SerializeToString(), {p.name: list(p.shape) for p in stage.inputs}), made


def _nothing_to_keep(data: memoryview) -> tuple[str, int]:
    raise AssertionError("A stage's own constants are tiny.")


class _Work:
    """Memory for the tensors between stages. Each takes the first gap that it fits."""

    def __init__(self) -> None:
        self._taken: list[Place] = []
        self.size = 0

    def take(self, frame_bytes: int) -> Place:
        offset = 0
        for other in sorted(self._taken):
            if offset + frame_bytes <= other.offset:
                break
            offset = other.offset + other.frame_bytes
        self._taken.append(Place(WORK, offset, frame_bytes))
        self.size = max(self.size, offset + frame_bytes)
        return self._taken[-1]

    def give_back(self, places: list[Place]) -> None:
        self._taken = [place for place in self._taken if place not in places]
