"""Machine operations that Numba does not provide, in portable LLVM IR."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .compilation import jit_inline
from .structs import LLVM_INT32, LLVM_INT64, call_intrinsic, jit_intrinsic
from .vectors import VectorType, emit_broadcast, emit_vector_cast, promote_types


@jit_intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Start loading the cache line at `pointer`, which need not be a valid address."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        options = map(LLVM_INT32, (0, 3, 1))  # a read, with maximum locality, into the data cache
        call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), arguments[0], *options)

    return types.void(pointer), emit_ir


@jit_intrinsic
def read_and_clear_flags(_: Any, pointer: Any) -> Any:
    """Return a bitmask of the nonzero bytes among the 64 at `pointer`, and set them to 0."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags_type = ir.VectorType(ir.IntType(8), 64)
        address = builder.bitcast(arguments[0], flags_type.as_pointer())
        is_nonzero = builder.icmp_unsigned("!=", builder.load(address, align=1), flags_type(None))
        builder.store(flags_type(None), address, align=1)
        return builder.bitcast(is_nonzero, LLVM_INT64)

    return types.int64(pointer), emit_ir


@jit_intrinsic
def count_trailing_zeros(_: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit, or 64 if `bits` is 0."""
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.cttz(arguments[0], cgutils.false_bit)


@jit_intrinsic
def count_below(_: Any, pointer: Any, value: Any) -> Any:
    """Return how many of the 16 floats at `pointer` are below `value`."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats_type = ir.VectorType(ir.DoubleType(), 16)
        floats = builder.load(builder.bitcast(arguments[0], floats_type.as_pointer()), align=8)
        is_below = builder.fcmp_ordered("<", floats, emit_broadcast(builder, arguments[1], floats_type))
        return builder.ctpop(builder.zext(builder.bitcast(is_below, ir.IntType(16)), LLVM_INT64))

    return types.int64(pointer, types.float64), emit_ir


def _define_bitcast(operand: Any, source_type: Any, result_type: Any) -> Any:
    """Return the signature and code generator of a bitcast, which is lane by lane if `operand` is a vector."""
    if isinstance(operand, VectorType):
        source_type, result_type = VectorType(source_type), VectorType(result_type)

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result_type))

    return result_type(source_type), emit_ir


@jit_intrinsic
def float_to_bits(_: Any, value: Any) -> Any:
    """Reinterpret a float64 as an int64. Non-negative floats keep their order."""
    return _define_bitcast(value, types.float64, types.int64)


@jit_intrinsic
def bits_to_float(_: Any, bits: Any) -> Any:
    return _define_bitcast(bits, types.int64, types.float64)


@jit_intrinsic
def select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true if condition else if_false` without a branch. A vector `condition` selects lane by lane."""
    if not isinstance(condition, VectorType):
        scalar_type = types.unliteral(if_true)
        scalar_signature = scalar_type(types.boolean, scalar_type, scalar_type)
        return scalar_signature, lambda _, builder, __, arguments: builder.select(*arguments)
    vector_type = promote_types(if_true, if_false)

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        true_lanes = emit_vector_cast(context, builder, arguments[1], signature.args[1], vector_type)
        false_lanes = emit_vector_cast(context, builder, arguments[2], signature.args[2], vector_type)
        return builder.select(arguments[0], true_lanes, false_lanes)

    return vector_type(condition, if_true, if_false), emit_ir


@jit_inline
def select_min(left: Any, right: Any) -> Any:
    return select(left < right, left, right)


@jit_inline
def select_max(left: Any, right: Any) -> Any:
    return select(left > right, left, right)


@jit_intrinsic
def atomic_increment(_: Any, counter: Any) -> Any:
    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.atomic_rmw("add", builder.bitcast(arguments[0], LLVM_INT64.as_pointer()), LLVM_INT64(1), "acq_rel")

    return types.void(counter), emit_ir


@jit_intrinsic
def atomic_load(_: Any, counter: Any) -> Any:
    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(builder.bitcast(arguments[0], LLVM_INT64.as_pointer()), "acquire", 8)

    return types.int64(counter), emit_ir


@jit_intrinsic
def sleep_microseconds(_: Any, duration: Any) -> Any:
    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call_intrinsic(builder, "usleep", LLVM_INT32, arguments[0])

    return types.int32(types.int32), emit_ir
