"""An ONNX graph, written as NumPy arithmetic, so that the policy's own functions can be run to build it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

import autodo

# The first in which Equal takes text. IR version 9 is its contemporary.
OPSET, IR_VERSION = 19, 9
_ARITHMETIC = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "negative": "Neg", "rint": "Round"}
_ARITHMETIC |= {"minimum": "Min", "maximum": "Max", "floor": "Floor", "absolute": "Abs", "log": "Log", "sin": "Sin"}
_ARITHMETIC |= {"tanh": "Tanh", "exp": "Exp", "matmul": "MatMul"}
_TESTS = {"equal": "Equal", "less": "Less", "less_equal": "LessOrEqual", "isnan": "IsNaN", "invert": "Not"}
_TESTS |= {"greater": "Greater", "greater_equal": "GreaterOrEqual", "bitwise_and": "And", "bitwise_or": "Or"}
_COMPOSED = {
    # onnxruntime lacks these two for float64.
    "sinh": lambda number: (np.exp(number) - np.exp(-number)) / 2,
    "cos": lambda angle: np.sin(angle + np.pi / 2),
    "remainder": lambda number, by: number - np.floor(number / by) * by,
    "divmod": lambda number, by: (np.floor(number / by), number % by),
}


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Tensor(NDArrayOperatorsMixin):
    """A value in a graph. All but the graph's inputs and outputs have two axes, of which the first is the batch."""

    ndim = 2

    def __init__(self, graph: "Graph", name: str, dtype: DTypeLike) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return self if self.dtype == dtype else self.graph.op("Cast", self, dtype=dtype, to=element_type(dtype))

    def reshape(self, *shape: int) -> "Tensor":
        """To `shape` in each row."""
        return self.graph.op("Reshape", self, [0, *shape])

    def columns(self, places: Any) -> "Tensor":
        places = np.arange(places.start, places.stop) if isinstance(places, slice) else places
        return self.graph.op("Gather", self, np.asarray(places, np.int64), axis=1)

    def argmax(self) -> "Tensor":
        return self.graph.op("ArgMax", self, dtype=np.int64, axis=1)

    def sum(self) -> "Tensor":
        return self.graph.op("ReduceSum", self.astype(float), [1])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if name in _COMPOSED:
            return _COMPOSED[name](*operands)  # type: ignore[operator]
        alike = self.graph.promoted(*operands)
        return (
            self.graph.op(_TESTS[name], *alike, dtype=bool)
            if name in _TESTS
            else self.graph.op(_ARITHMETIC[name], *alike)
        )

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.where:
            condition, *sides = arguments
            yes, no = self.graph.promoted(*sides)
            return self.graph.op("Where", condition, yes, no, dtype=yes.dtype)
        if function is np.hstack:
            return self.graph.op("Concat", *self.graph.promoted(*arguments[0]), axis=1)
        if function is np.clip:
            return np.minimum(np.maximum(arguments[0], arguments[1]), arguments[2])
        return np.matmul(*arguments) if function is np.dot else NotImplemented


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._guards: list[Tensor] = []

    def free_name(self, name: str) -> str:
        """A user's column keeps its name, and one of ours gives way."""
        taken = {port.name for port in (*self._inputs, *self._outputs)}
        while name in taken:
            name += "_"
        return name

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int], meaning: str = "") -> Tensor:
        name = self.free_name(name)
        self._inputs.append(helper.make_tensor_value_info(name, element_type(dtype), ["rows", *shape], meaning))
        return Tensor(self, name, dtype)

    def output(self, name: str, value: Tensor, shape: Sequence[int]) -> str:
        name = self.free_name(name)
        self._nodes.append(helper.make_node("Identity", [value.reshape(*shape).name], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, element_type(value.dtype), ["rows", *shape]))
        return name

    def constant(self, value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value
        array, name = np.asarray(value), f"autodo/constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return Tensor(self, name, array.dtype)

    def op(
        self, kind: str, *operands: Any, dtype: DTypeLike | None = None, name: str = "", **attributes: Any
    ) -> Tensor:
        """The result has the first operand's type unless `dtype` is given."""
        tensors, result = [self.constant(it) for it in operands], f"autodo/{kind}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, [it.name for it in tensors], [result], name or result, **attributes))
        return Tensor(self, result, tensors[0].dtype if dtype is None else dtype)

    def promoted(self, *operands: Any) -> list[Tensor]:
        """Of the one type that NumPy would compute in."""
        dtype = np.result_type(*(getattr(it, "dtype", it) for it in operands))
        return [it.astype(dtype) if isinstance(it, Tensor) else self.constant(np.asarray(it, dtype)) for it in operands]

    def rows_of(self, table: Any, rows: Tensor) -> Tensor:
        """`rows` has one column."""
        return self.op("Gather", table, rows.reshape())

    def refuse(self, bad: Tensor, reason: str) -> None:
        """ONNX cannot raise an error, but reading past the end of a list is one, and runtimes name the node."""
        past_the_end = (bad.sum() > 0).astype(np.int64)
        name = f"{reason} (check {len(self._guards) + 1})"
        self._guards.append(self.op("Gather", np.zeros(1), past_the_end, name=name))

    def guarded(self, value: Tensor) -> Tensor:
        """The same value, which cannot be had without passing every check so far."""
        return value + self.op("Sum", *self._guards) if self._guards else value

    def model(self, also: Sequence[Tensor] = ()) -> onnx.ModelProto:
        """`also` are further outputs."""
        shown = [helper.make_tensor_value_info(it.name, element_type(it.dtype), [None, None]) for it in also]
        graph = helper.make_graph(self._nodes, "policy", self._inputs, self._outputs + shown, self._constants)
        return helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="autodo",
            producer_version=autodo.__version__,
        )
