"""SIMD vectors of eight lanes, for kernels whose loops are too short for LLVM to vectorise.

Operators work lane by lane, and a scalar is broadcast. Mixed operands are promoted to the wider element type, but a
scalar integer never widens uint8 lanes, which wrap around. A comparison returns a mask, for `&` and `select`.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from .structs import LLVM_INT32, LLVM_INT64, call_intrinsic, jit_intrinsic

type Vector = Any
LANE_COUNT = 8
_LLVM_ELEMENT_TYPES = {  # in order of promotion
    types.boolean: ir.IntType(1),
    types.uint8: ir.IntType(8),
    types.int32: LLVM_INT32,
    types.int64: LLVM_INT64,
    types.float64: ir.DoubleType(),
}


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element_type: Any) -> None:
        self.element_type = element_type
        self.llvm_type = ir.VectorType(_LLVM_ELEMENT_TYPES[element_type], LANE_COUNT)
        super().__init__(f"{element_type} lanes")


@register_model(VectorType)
class _DataModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.llvm_type)


def promote_types(*operand_types: Any) -> VectorType:
    """Return the vector type that all operands are cast to."""
    element_types = [operand.element_type for operand in operand_types if isinstance(operand, VectorType)]
    element_types += [types.float64 for operand in operand_types if isinstance(operand, types.Float)]
    return VectorType(max(element_types, key=list(_LLVM_ELEMENT_TYPES).index, default=types.int64))


def emit_broadcast(builder: Any, scalar: Any, llvm_vector_type: Any) -> Any:
    vector = builder.insert_element(llvm_vector_type(None), scalar, LLVM_INT64(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(LLVM_INT32, llvm_vector_type.count)(None))


def emit_vector_cast(context: Any, builder: Any, value: Any, value_type: Any, result_type: VectorType) -> Any:
    """Emit the cast of a scalar or a vector to `result_type`."""
    if not isinstance(value_type, VectorType):
        scalar = context.cast(builder, value, value_type, result_type.element_type)
        return emit_broadcast(builder, scalar, result_type.llvm_type)
    if value_type == result_type:
        return value
    is_int64 = value_type.element_type == types.int64
    if result_type.element_type == types.float64:
        return (builder.sitofp if is_int64 else builder.uitofp)(value, result_type.llvm_type)
    return (builder.trunc if is_int64 else builder.zext)(value, result_type.llvm_type)


def _register_operator(function: Any, integer_instruction: str, float_instruction: str = "") -> None:
    """Define a binary operator on vectors. For a comparison, `integer_instruction` is the predicate, such as "<"."""
    is_comparison = integer_instruction[0] in "<>="

    def infer_type(left: Any, right: Any) -> VectorType | None:
        if not isinstance(left, VectorType) and not isinstance(right, VectorType):
            return None
        return VectorType(types.boolean) if is_comparison else promote_types(left, right)

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        common_type = promote_types(*signature.args)
        left = emit_vector_cast(context, builder, arguments[0], signature.args[0], common_type)
        right = emit_vector_cast(context, builder, arguments[1], signature.args[1], common_type)
        if is_comparison:
            comparisons = {types.float64: builder.fcmp_ordered, types.int64: builder.icmp_signed}
            return comparisons.get(common_type.element_type, builder.icmp_unsigned)(integer_instruction, left, right)
        instruction = float_instruction if common_type.element_type == types.float64 else integer_instruction
        return getattr(builder, instruction)(left, right)

    type_callable(function)(lambda _: infer_type)
    for operand_classes in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *operand_classes)(emit_ir)


_register_operator(operator.add, "add", "fadd")
_register_operator(operator.iadd, "add", "fadd")
_register_operator(operator.sub, "sub", "fsub")
_register_operator(operator.mul, "mul", "fmul")
_register_operator(operator.truediv, "sdiv", "fdiv")
_register_operator(operator.and_, "and_")
_register_operator(operator.or_, "or_")
_register_operator(operator.rshift, "ashr")
_register_operator(operator.lt, "<")
_register_operator(operator.le, "<=")
_register_operator(operator.eq, "==")
_register_operator(operator.ge, ">=")
_register_operator(operator.gt, ">")


@jit_intrinsic
def to_vector(_: Any, value: Any, element_name: Any) -> Any:
    """Broadcast a scalar, or cast a vector, to a vector of `element_name`."""
    vector_type = VectorType(getattr(types, element_name.literal_value))

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_vector_cast(context, builder, arguments[0], value, vector_type)

    return vector_type(value, element_name), emit_ir


@jit_intrinsic
def get_lane_indices(_: Any) -> Any:
    """Return the int64 vector 0 to 7."""
    vector_type = VectorType(types.int64)
    return vector_type(), lambda *_: vector_type.llvm_type(list(range(LANE_COUNT)))


@jit_intrinsic
def get_lane(_: Any, vector: Any, lane_index: Any) -> Any:
    """Return one lane of an integer vector, as an int64."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = emit_vector_cast(context, builder, arguments[0], vector, VectorType(types.int64))
        return builder.extract_element(lanes, arguments[1])

    return types.int64(vector, types.int64), emit_ir


@jit_intrinsic
def reduce_max(_: Any, vector: Any) -> Any:
    """Return the largest lane of an int64 vector."""
    name = f"llvm.vector.reduce.smax.v{LANE_COUNT}i64"
    return types.int64(vector), lambda _, builder, __, arguments: call_intrinsic(builder, name, LLVM_INT64, *arguments)


@jit_intrinsic
def load_vector(_: Any, pointer: Any) -> Any:
    vector_type = VectorType(pointer.storage_type)

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.bitcast(arguments[0], vector_type.llvm_type.as_pointer()), align=1)

    return vector_type(pointer), emit_ir


@jit_intrinsic
def store_vector(_: Any, pointer: Any, vector: Any) -> Any:
    vector_type = VectorType(pointer.storage_type)

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = emit_vector_cast(context, builder, arguments[1], vector, vector_type)
        builder.store(value, builder.bitcast(arguments[0], vector_type.llvm_type.as_pointer()), align=1)

    return types.void(pointer, vector), emit_ir


@jit_intrinsic
def load_pair_components(_: Any, pairs: Any, component_index: Any) -> Any:
    """Load the first (`component_index` 0) or second (1) integer of each of eight pairs."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(arguments[0], ir.VectorType(LLVM_INT64, 2 * LANE_COUNT).as_pointer())
        words = builder.load(address, align=8)
        word_indices = list(range(component_index.literal_value, 2 * LANE_COUNT, 2))
        return builder.shuffle_vector(words, words, ir.VectorType(LLVM_INT32, LANE_COUNT)(word_indices))

    return VectorType(types.int64)(pairs, component_index), emit_ir


@jit_intrinsic
def compress_lanes(_: Any, vector: Any, mask: Any) -> Any:
    """Return a vector that starts with the lanes selected by `mask`, and their count. Its other lanes are undefined."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.experimental.vector.compress.v{LANE_COUNT}{vector.llvm_type.element}"
        compressed = call_intrinsic(builder, name, vector.llvm_type, *arguments, vector.llvm_type(ir.Undefined))
        selected_count = builder.ctpop(builder.zext(builder.bitcast(arguments[1], ir.IntType(LANE_COUNT)), LLVM_INT64))
        return context.make_tuple(builder, signature.return_type, [compressed, selected_count])

    return types.Tuple([vector, types.int64])(vector, mask), emit_ir


@jit_intrinsic
def gather_bytes(_: Any, source: Any, indices: Any, stride: Any) -> Any:
    """Return the uint8 vector of `source[indices[lane] * stride]`, where `source` and `indices` are pointers."""
    vector_type = VectorType(types.uint8)

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = vector_type.llvm_type(None)
        index_pointer = builder.bitcast(arguments[1], _LLVM_ELEMENT_TYPES[indices.storage_type].as_pointer())
        for lane_index in map(LLVM_INT64, range(LANE_COUNT)):
            stored_index = builder.load(builder.gep(index_pointer, [lane_index]))
            index = context.cast(builder, stored_index, indices.storage_type, types.int64)
            byte = builder.load(builder.gep(arguments[0], [builder.mul(index, arguments[2])]))
            vector = builder.insert_element(vector, byte, lane_index)
        return vector

    return vector_type(source, indices, types.int64), emit_ir
