"""A small notation for writing ONNX graphs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tachy_engines.errors import ModelError
from tachy_engines.graphs.onnx_file import Constant, Definition, Node, Port, write_graph

TO_END = 2**31 - 1
SHARED_ITEMS = 16
"""Constants up to this size, such as axes and bounds, are written once however often they are used."""
STRIP = 64


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Numbers and arrays in arithmetic take its type."""

    graph: "Graph"
    name: str
    dtype: np.dtype[Any]
    floor: float | None = None
    """Its least possible value, if that is known. Like `offset`, it serves only to round it more finely."""
    offset: NDArray[np.float32] | None = None
    """A part that every frame has in common."""

    def op(
        self, kind: str, *operands: "Operand", dtype: DTypeLike | None = None, **attributes: Any
    ) -> "Value":
        inputs = [o if isinstance(o, Value) else self.graph.constant(o, self.dtype) for o in operands]
        return self.graph.node(kind, [self, *inputs], dtype or self.dtype, **attributes)

    def __add__(self, other: "Operand") -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: "Operand") -> "Value":
        """On integers this rounds toward zero."""
        return self.op("Div", other)

    def __matmul__(self, other: "Operand") -> "Value":
        return self.op("MatMul", other)

    def __lt__(self, other: "Operand") -> "Value":
        return self.op("Less", other, dtype=np.bool_)

    def __ge__(self, other: "Operand") -> "Value":
        return self.op("GreaterOrEqual", other, dtype=np.bool_)

    def __and__(self, other: "Value") -> "Value":
        return self.op("And", other)

    def cast(self, dtype: DTypeLike) -> "Value":
        if np.dtype(dtype) == self.dtype:
            return self
        return self.op("Cast", dtype=dtype, to=np.dtype(dtype))

    def size(self, axis: int) -> "Value":
        """One dimension, as a vector of one element."""
        return self.op("Shape", dtype=np.int64, start=axis, end=axis + 1)

    def reshape(self, *sizes: "Size") -> "Value":
        """A size of 0 keeps the input's."""
        return self.op("Reshape", self.graph.sizes(sizes))

    def transpose(self, *order: int) -> "Value":
        return self.op("Transpose", perm=order)

    def unsqueeze(self, *axes: int) -> "Value":
        return self.op("Unsqueeze", self.graph.sizes(axes))

    def slice(self, axis: int, start: "Size", end: "Size" = TO_END, step: int = 1) -> "Value":
        return self.op("Slice", *(self.graph.sizes([bound]) for bound in (start, end, axis, step)))

    def split(self, axis: int, parts: int) -> list["Value"]:
        return self.graph.nodes_out("Split", [self], self.dtype, parts, axis=axis, num_outputs=parts)

    def pad(self, before: Sequence["Size"], after: Sequence["Size"]) -> "Value":
        return self.op("Pad", self.graph.sizes([*before, *after]))

    def sum(self, axis: int) -> "Value":
        return self.op("ReduceSum", self.graph.sizes([axis]), keepdims=1)

    def take(self, rows: "Value") -> "Value":
        return self.op("Gather", rows, axis=0)

    def keep(self, mask: "Value", otherwise: "Operand" = 0) -> "Value":
        """Selects rather than multiplies, so that nothing under the mask can leak, not even a NaN."""
        other = otherwise if isinstance(otherwise, Value) else self.graph.constant(otherwise, self.dtype)
        return self.graph.node("Where", [mask, self, other], self.dtype)


Operand = Value | ArrayLike
Size = Value | int


class Arithmetic(NamedTuple):
    dtype: DTypeLike = np.float32
    """The type of the bulk of the work."""
    native_convolutions: bool = False
    """Write the subsampling as Conv nodes, for a runtime that fuses no products. For fp32 only."""
    eight_bits: bool = False
    """Round the weights and inputs of linear layers, with operators that only ONNX Runtime has."""


FP32 = Arithmetic()
CPU = Arithmetic(native_convolutions=True)


def concat(values: Sequence[Value], axis: int) -> Value:
    return values[0].op("Concat", *values[1:], axis=axis)


class Graph:
    def __init__(self, name: str, arithmetic: Arithmetic = FP32) -> None:
        self.name = name
        self.dtype = np.dtype(arithmetic.dtype)
        self.native_convolutions = arithmetic.native_convolutions
        self.eight_bits = arithmetic.eight_bits
        self.input_shapes: dict[str, Sequence[int | str]] = {}
        self.definition = Definition(name, [], {}, [], [])
        self._known: dict[object, list[Value]] = {}

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> Value:
        self.input_shapes[name] = shape
        self.definition.inputs.append(Port(name, np.dtype(dtype), shape))
        return Value(self, name, np.dtype(dtype))

    def output(self, name: str, value: Value, shape: Sequence[int | str]) -> None:
        self.definition.nodes.append(Node("Identity", name, [value.name], [name], {}))
        self.definition.outputs.append(Port(name, value.dtype, shape))

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """A large array is only read when the graph is saved, and must not change before."""
        array, dtype = np.asarray(value), np.dtype(dtype or self.dtype)
        if array.size > SHARED_ITEMS:
            return self.deferred(lambda: array, dtype)
        array = self._checked(lambda: array, dtype).copy()
        key = dtype, array.shape, array.tobytes()
        return self._once(key, lambda: [self.deferred(lambda: array, dtype)])[0]

    def deferred(self, make: Constant, dtype: DTypeLike | None = None) -> Value:
        """A constant that is made when the graph is saved: several at once, and none is kept."""
        name, dtype = f"constant_{len(self.definition.constants)}", np.dtype(dtype or self.dtype)
        self.definition.constants[name] = partial(self._checked, make, dtype)
        return Value(self, name, dtype)

    def sizes(self, sizes: Sequence[Size]) -> Value:
        if not any(isinstance(size, Value) for size in sizes):
            return self.constant(np.array(sizes), np.int64)
        parts = [size if isinstance(size, Value) else self.constant([size], np.int64) for size in sizes]
        return parts[0] if len(parts) == 1 else concat(parts, 0)

    def count(self, size: Value) -> Value:
        """0, 1, ... up to a dimension."""
        start, step = self.constant(0, np.int64), self.constant(1, np.int64)
        return start.op("Range", size.op("Squeeze", self.sizes([0])), step).cast(np.int32)

    def node(self, kind: str, inputs: Sequence[Value], dtype: DTypeLike, **attributes: Any) -> Value:
        return self.nodes_out(kind, inputs, dtype, 1, **attributes)[0]

    def nodes_out(
        self, kind: str, inputs: Sequence[Value], dtype: DTypeLike, outputs: int, **attributes: Any
    ) -> list[Value]:
        def add() -> list[Value]:
            name = f"{kind}_{len(self.definition.nodes)}"
            names = [f"{name}_{index}" for index in range(outputs)]
            self.definition.nodes.append(Node(kind, name, [v.name for v in inputs], names, attributes))
            return [Value(self, output, np.dtype(dtype)) for output in names]

        return self._once((kind, *(v.name for v in inputs), repr(attributes)), add)

    def save(self, path: Path) -> None:
        """Write the graph to `path`, and its weights to a file beside it."""
        write_graph(self.definition, path)

    def _once(self, key: object, make: Callable[[], list[Value]]) -> list[Value]:
        """ONNX Runtime would merge the repeats itself, at every start. TensorRT's fusions may need them."""
        if not self.native_convolutions:
            return make()
        if key not in self._known:
            self._known[key] = make()
        return list(self._known[key])

    def _checked(self, make: Constant, dtype: np.dtype[Any]) -> NDArray[Any]:
        source = make()
        if dtype.kind == "f":
            with np.errstate(over="ignore"):  # The extremes stand for all, as NumPy is slow in fp16.
                extremes = np.array([source.min(initial=0), source.max(initial=0)]).astype(dtype)
            if not np.isfinite(extremes).all():
                raise ModelError(
                    f"A weight of the {self.name} is not finite in {dtype}. "
                    + ("Use --precision fp32." if dtype == np.float16 else "The checkpoint is damaged.")
                )
        return _in_row_order(source.astype(dtype, copy=False))


def _in_row_order(array: NDArray[Any]) -> NDArray[Any]:
    """Copying a transposed matrix in strips that stay in the processor's cache is several times as fast."""
    if array.ndim != 2 or array.flags.c_contiguous:
        return np.asarray(array, order="C")
    ordered = np.empty(array.shape, array.dtype)
    for start in range(0, array.shape[1], STRIP):
        ordered[:, start : start + STRIP] = array[:, start : start + STRIP]
    return ordered
