"""A builder for ONNX graphs, with operator overloading on symbolic tensors."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

DOUBLE, INT64, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING
ML_DOMAIN = "ai.onnx.ml"
OPSETS = {"": 21, ML_DOMAIN: 5}  # the first versions whose tree operator has float64 outputs
IR_VERSION = 10
MAX_FILE_BYTES = 2**31 - 1  # the protobuf message size limit


class NotExportableError(Exception):
    """The model cannot be exported to ONNX. The message gives the user the reason."""


class GraphBuilder:
    def __init__(self, input_names: Collection[str]) -> None:
        """Create an empty graph whose intermediate tensor names avoid `input_names`."""
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        self.model_proto = onnx.ModelProto(ir_version=IR_VERSION, opset_import=opsets)
        self._input_names = input_names
        self._name_count = 0
        self._reserved_bytes = 0
        self._tensor_cache: dict[Hashable, Tensor] = {}

    def add_input(self, name: str, element_type: int, description: str) -> Tensor:
        self.model_proto.graph.input.append(helper.make_tensor_value_info(name, element_type, ["N", 1], description))
        return Tensor(self, name)

    def add_output(self, name: str, tensor: Tensor, element_type: int, *trailing_shape: int) -> None:
        self.model_proto.graph.node.append(helper.make_node("Identity", [tensor.name], [name]))
        self.model_proto.graph.output.append(helper.make_tensor_value_info(name, element_type, ["N", *trailing_shape]))

    def add_node(self, operator: str, *operands: Any, output_count: int = 1, **attributes: Any) -> list[Tensor]:
        """Add a node and return its outputs. Non-tensor operands become float64, int64 or string constants."""
        input_names = [self.as_tensor(operand).name for operand in operands]
        output_names = [self._make_unique_name() for _ in range(output_count)]
        self.model_proto.graph.node.append(helper.make_node(operator, input_names, output_names, **attributes))
        return [Tensor(self, name) for name in output_names]

    def add_op(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        return self.add_node(operator, *operands, **attributes)[0]

    def as_tensor(self, value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value
        if isinstance(value, np.ndarray | list):
            return self._add_constant(value)
        return self.get_or_create(repr(value), lambda: self._add_constant(value))

    def get_or_create(self, key: Hashable, create: Callable[[], Tensor]) -> Tensor:
        if key not in self._tensor_cache:
            self._tensor_cache[key] = create()
        return self._tensor_cache[key]

    def reserve_bytes(self, byte_count: int) -> None:
        """Add `byte_count` to the estimated file size before allocating. Raises `NotExportableError` above 2 GiB."""
        self._reserved_bytes += byte_count
        if self._reserved_bytes > MAX_FILE_BYTES:
            raise NotExportableError("It would be larger than the 2 GiB limit of an ONNX file.")

    def _add_constant(self, value: Any) -> Tensor:
        array = np.asarray(value)
        name = self._make_unique_name()
        self.reserve_bytes(array.nbytes)
        self.model_proto.graph.initializer.append(numpy_helper.from_array(array, name))
        return Tensor(self, name)

    def _make_unique_name(self) -> str:
        self._name_count += 1
        self.reserve_bytes(64)
        name = f"_{self._name_count}"
        return self._make_unique_name() if name in self._input_names else name


@dataclass(frozen=True, eq=False)
class Tensor:
    """A symbolic tensor, usually (n_rows, n_columns). Its arithmetic operators require float64."""

    graph: GraphBuilder
    name: str

    def __add__(self, other: Any) -> Tensor:
        return self.apply_op("Add", _as_float(other))

    def __sub__(self, other: Any) -> Tensor:
        return self.apply_op("Sub", _as_float(other))

    def __rsub__(self, other: Any) -> Tensor:
        return self.graph.add_op("Sub", _as_float(other), self)

    def __mul__(self, other: Any) -> Tensor:
        return self.apply_op("Mul", _as_float(other))

    def __rmul__(self, other: Any) -> Tensor:
        return self.graph.add_op("Mul", _as_float(other), self)

    def __truediv__(self, other: Any) -> Tensor:
        return self.apply_op("Div", _as_float(other))

    def __matmul__(self, other: Any) -> Tensor:
        return self.apply_op("MatMul", _as_float(other))

    def __ge__(self, other: Any) -> Tensor:
        return self.apply_op("GreaterOrEqual", _as_float(other))

    def __floordiv__(self, divisor: float) -> Tensor:
        return (self / divisor).apply_op("Floor")

    def __mod__(self, divisor: float) -> Tensor:
        return self - self // divisor * divisor

    def apply_op(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        return self.graph.add_op(operator, self, *operands, **attributes)

    def cast_to(self, element_type: int) -> Tensor:
        return self.apply_op("Cast", to=element_type)

    def select_columns(self, indices: Any) -> Tensor:
        return self.apply_op("Gather", np.asarray(indices, np.int64), axis=1)

    def clip_magnitude(self, limit: float) -> Tensor:
        return self.apply_op("Clip", -limit, limit)

    def fill_missing(self, fill_value: Any) -> Tensor:
        return self.apply_op("IsNaN").apply_op("Where", fill_value, self)

    def gather_from(self, table: Any) -> Tensor:
        """Return `table[self]`, where this tensor holds indices."""
        return self.graph.add_op("Gather", table, self)


def concat_columns(tensors: list[Tensor]) -> Tensor:
    return tensors[0].apply_op("Concat", *tensors[1:], axis=1) if len(tensors) > 1 else tensors[0]


def _as_float(operand: Any) -> Any:
    """Convert a numeric scalar to a Python float. Tensors and arrays are returned unchanged."""
    return float(operand) if isinstance(operand, int | np.number) else operand
