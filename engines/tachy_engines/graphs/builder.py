"""A small notation for writing ONNX graphs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper

from tachy_engines.errors import ModelError

OPSET = 20
IR_VERSION = 9
TO_END = 2**31 - 1
INLINE_BYTES = 4096
"""Larger constants are saved beside the graph, which as a protobuf cannot pass 2 GB."""


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Numbers and arrays in arithmetic take its type."""

    graph: "Graph"
    name: str
    dtype: np.dtype[Any]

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
        return self.op("Cast", dtype=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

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


FP32 = Arithmetic()
CPU = Arithmetic(native_convolutions=True)


def concat(values: Sequence[Value], axis: int) -> Value:
    return values[0].op("Concat", *values[1:], axis=axis)


class Graph:
    def __init__(self, name: str, arithmetic: Arithmetic = FP32) -> None:
        self.name = name
        self.dtype = np.dtype(arithmetic.dtype)
        self.native_convolutions = arithmetic.native_convolutions
        self.input_shapes: dict[str, Sequence[int | str]] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, NDArray[Any]] = {}
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> Value:
        self.input_shapes[name] = shape
        self._inputs.append(_describe(name, np.dtype(dtype), shape))
        return Value(self, name, np.dtype(dtype))

    def output(self, name: str, value: Value, shape: Sequence[int | str]) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name], name=name))
        self._outputs.append(_describe(name, value.dtype, shape))

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        with np.errstate(over="ignore"):
            array = np.asarray(value, dtype or self.dtype, order="C")
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ModelError(
                f"A weight of the {self.name} is not finite in {array.dtype}. "
                + ("Use --precision fp32." if array.dtype == np.float16 else "The checkpoint is damaged.")
            )
        name = f"constant_{len(self._constants)}"
        self._constants[name] = array
        return Value(self, name, array.dtype)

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
        name = f"{kind}_{len(self._nodes)}"
        names = [f"{name}_{index}" for index in range(outputs)]
        self._nodes.append(helper.make_node(kind, [v.name for v in inputs], names, name=name, **attributes))
        return [Value(self, output, np.dtype(dtype)) for output in names]

    def save(self, path: Path) -> None:
        """Write the graph to `path`, and its weights to a file beside it."""
        weights_path = path.with_suffix(".weights")
        tensors = []
        with weights_path.open("wb") as weights:
            for name, array in self._constants.items():
                if array.nbytes <= INLINE_BYTES:
                    tensors.append(numpy_helper.from_array(array, name))
                    continue
                weights.write(bytes(-weights.tell() % 4096))  # page-aligned, so that it can be mapped
                tensor = onnx.TensorProto(
                    name=name,
                    dims=array.shape,
                    data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
                    data_location=onnx.TensorProto.EXTERNAL,
                )
                place = {"location": weights_path.name, "offset": weights.tell(), "length": array.nbytes}
                for key, value in place.items():
                    tensor.external_data.add(key=key, value=str(value))
                tensors.append(tensor)
                weights.write(array.data)
        graph = helper.make_graph(self._nodes, self.name, self._inputs, self._outputs, tensors)
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION
        )
        path.write_bytes(model.SerializeToString())


def _describe(name: str, dtype: np.dtype[Any], shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
