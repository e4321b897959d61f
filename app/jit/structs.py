"""Pointers and structs for kernels.

A Numba array is seven words, and each call copies all of them. The grower calls a dozen functions for each node of a
few rows, so its kernels pass one struct of raw pointers instead. Python owns all of the memory.

In a kernel, `pointer[index]` loads an element (any integer widens to int64) and `pointer + offset` is C's pointer
arithmetic.
"""

import math
import operator
from annotationlib import Format, get_annotations
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol, Self, cast, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates

from ..arrays import Array, IntArray

LLVM_INT32 = ir.IntType(32)
LLVM_INT64 = ir.IntType(64)
LLVM_POINTER = ir.IntType(8).as_pointer()
CACHE_LINE_WORDS = 8


class Pointer[T](Protocol):
    def __getitem__(self, index: int) -> T: ...
    def __setitem__(self, index: int, value: T) -> None: ...
    def __add__(self, offset: int) -> Self: ...


class Int64Pair(Protocol):
    """Two int64 in one vector register, so that one instruction adds both."""

    def __getitem__(self, lane_index: int) -> int: ...
    def __add__(self, other: Self) -> Self: ...
    def __sub__(self, other: Self) -> Self: ...


UInt8Pointer = Annotated[Pointer[int], "uint8"]
UInt16Pointer = Annotated[Pointer[int], "uint16"]
Int32Pointer = Annotated[Pointer[int], "int32"]
Int64Pointer = Annotated[Pointer[int], "int64"]
Float32Pointer = Annotated[Pointer[float], "float32"]
Float64Pointer = Annotated[Pointer[float], "float64"]
PairPointer = Annotated[Pointer[Int64Pair], "pair"]
# A pointer to an array of structs is Annotated[Pointer[Node], "Node"]. `Node.allocate_array` provides its memory.


class PairType(types.Type):  # type: ignore[misc]
    pass


class StructType(types.Type):  # type: ignore[misc]
    pass


class PointerType(types.Type):  # type: ignore[misc]
    def __init__(self, element_name: str) -> None:
        self.element_name = element_name
        super().__init__(f"{element_name}*")

    @property
    def storage_type(self) -> Any:
        """The Numba type of an element in memory."""
        if self.element_name in _struct_layouts:
            return StructType(self.element_name)
        return PAIR_TYPE if self.element_name == "pair" else getattr(types, self.element_name)

    @property
    def load_type(self) -> Any:
        """The Numba type of `pointer[index]`."""
        return types.int64 if isinstance(self.storage_type, types.Integer) else self.storage_type

    @property
    def alignment(self) -> int | None:
        """The alignment of an element in bytes, or None for LLVM's default."""
        return 8 if self.storage_type == PAIR_TYPE else None


class _Field(NamedTuple):
    word_offset: int
    numba_type: Any


PAIR_TYPE = PairType("pair")
_SCALAR_TYPES = {int: types.int64, bool: types.int64, float: types.float64}
_struct_layouts: dict[str, dict[str, _Field]] = {}


def _count_struct_words(struct_name: str) -> int:
    """Return the size of a struct, padded to whole cache lines so that threads can write to adjacent structs."""
    return math.ceil(len(_struct_layouts[struct_name]) / CACHE_LINE_WORDS) * CACHE_LINE_WORDS


def _get_numba_type(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        return PointerType(get_args(annotation)[1])
    return _SCALAR_TYPES.get(annotation) or StructType(annotation.__name__)


class Struct:
    """Annotated fields of one word each: numbers, pointers or other structs. An unset field is 0, or a null pointer.

    In Python, an attribute is the object that was passed in. `read_field` returns an integer that a kernel wrote.
    """

    _numba_type_: ClassVar[StructType]
    _layout: ClassVar[dict[str, _Field]]

    def __init_subclass__(cls) -> None:
        annotations = get_annotations(cls, format=Format.FORWARDREF)  # a struct may point to its own type
        cls._layout = _struct_layouts[cls.__name__] = {
            name: _Field(word_offset, _get_numba_type(annotation))
            for word_offset, (name, annotation) in enumerate(annotations.items())
        }
        cls._numba_type_ = StructType(cls.__name__)

    def __init__(self, memory: IntArray | None = None, /, **fields: Any) -> None:
        self._memory = self.allocate_array(1)[0] if memory is None else memory
        self.address = self._memory.ctypes.data
        self.set_fields(**fields)

    @classmethod
    def allocate_array(cls, struct_count: int) -> IntArray:
        """Return zeroed memory, (n_structs, n_words)."""
        return np.zeros((struct_count, _count_struct_words(cls.__name__)), np.int64)

    def set_fields(self, **fields: Any) -> None:
        self.__dict__.update(fields)  # also keeps the memory behind each pointer alive
        for name, value in fields.items():
            word_offset, field_type = self._layout[name]
            if field_type is types.float64:
                self._memory.view(np.float64)[word_offset] = value
            elif field_type is types.int64:
                self._memory[word_offset] = value
            elif isinstance(field_type, StructType):
                self._memory[word_offset] = value.address
            else:
                element_name = field_type.element_name
                dtype = "int64" if element_name == "pair" or element_name in _struct_layouts else element_name
                if value.dtype != dtype or not value.flags.c_contiguous:
                    raise TypeError(f"{name} must be a C-contiguous {dtype} array, got {value.dtype} {value.strides=}.")
                self._memory[word_offset] = value.ctypes.data

    def read_field(self, name: str) -> int:
        return int(self._memory[self._layout[name].word_offset])

    def get_array(self, name: str) -> Array:
        """Return the NumPy array behind a pointer field."""
        array: Array = getattr(self, name)
        return array

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields and not their addresses, so that a copy points to its own arrays."""
        return type(self), (), {name: value for name, value in vars(self).items() if name in self._layout}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self.set_fields(**fields)


@extending.register_model(StructType)
@extending.register_model(PointerType)
@extending.register_model(PairType)
class _DataModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.VectorType(LLVM_INT64, 2) if numba_type == PAIR_TYPE else LLVM_POINTER)


def _unbox_struct(struct_type: Any, struct: Any, unbox_context: Any) -> Any:
    address = unbox_context.pyapi.object_getattr_string(struct, "address")
    pointer = unbox_context.pyapi.long_as_voidptr(address)
    unbox_context.pyapi.decref(address)
    return extending.NativeValue(pointer)


def _emit_field_address(context: Any, builder: Any, struct_address: Any, field: _Field) -> Any:
    address = builder.gep(struct_address, [LLVM_INT64(8 * field.word_offset)], inbounds=True)
    return builder.bitcast(address, context.get_value_type(field.numba_type).as_pointer())


def _emit_field_load(context: Any, builder: Any, struct_type: Any, struct_address: Any, name: str) -> Any:
    return builder.load(_emit_field_address(context, builder, struct_address, _struct_layouts[struct_type.name][name]))


def _emit_field_store(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    field = _struct_layouts[signature.args[0].name][name]
    address = _emit_field_address(context, builder, arguments[0], field)
    builder.store(context.cast(builder, arguments[1], signature.args[1], field.numba_type), address)


class _FieldTemplate(templates.AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, struct_type: Any, name: str) -> Any:
        return _struct_layouts[struct_type.name][name].numba_type


extending.unbox(StructType)(_unbox_struct)
templates.infer_getattr(_FieldTemplate)
extending.lower_getattr_generic(StructType)(_emit_field_load)
extending.lower_setattr_generic(StructType)(_emit_field_store)


def _register_operator(function: Any, *operand_classes: Any, returns: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return a decorator for an operator's code generator. `returns` maps the first operand's type to the result's."""

    def infer_type(*operand_types: Any) -> Any:
        is_match = all(map(isinstance, operand_types, operand_classes, strict=False))
        return returns(operand_types[0]) if is_match else None

    # Numba reads the arity from the typer's signature.
    typer = (lambda a, b: infer_type(a, b)) if len(operand_classes) == 2 else (lambda a, b, c: infer_type(a, b, c))
    extending.type_callable(function)(lambda _: typer)
    return cast(Callable[[Any], Any], extending.lower_builtin(function, *operand_classes))


def _emit_element_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the address of `arguments[0][arguments[1]]`."""
    storage_type = signature.args[0].storage_type
    if isinstance(storage_type, StructType):
        element_type = ir.ArrayType(LLVM_INT64, _count_struct_words(storage_type.name))
    else:
        element_type = context.get_value_type(storage_type)
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.gep(builder.bitcast(arguments[0], element_type.as_pointer()), [index], inbounds=True)


@_register_operator(operator.add, PointerType, types.Integer, returns=lambda pointer_type: pointer_type)
def _emit_pointer_add(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(_emit_element_address(context, builder, signature, arguments), LLVM_POINTER)


@_register_operator(operator.getitem, PointerType, types.Integer, returns=lambda pointer_type: pointer_type.load_type)
def _emit_element_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer_type = signature.args[0]
    address = _emit_element_address(context, builder, signature, arguments)
    if isinstance(pointer_type.storage_type, StructType):
        return builder.bitcast(address, LLVM_POINTER)
    value = builder.load(address, align=pointer_type.alignment)
    return context.cast(builder, value, pointer_type.storage_type, pointer_type.load_type)


@_register_operator(operator.setitem, PointerType, types.Integer, types.Type, returns=lambda _: types.none)
def _emit_element_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer_type = signature.args[0]
    value = context.cast(builder, arguments[2], signature.args[2], pointer_type.storage_type)
    builder.store(value, _emit_element_address(context, builder, signature, arguments), align=pointer_type.alignment)
    return context.get_dummy_value()


@_register_operator(operator.getitem, PairType, types.Integer, returns=lambda _: types.int64)
def _emit_pair_component(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_element(*arguments)


@_register_operator(operator.add, PairType, PairType, returns=lambda _: PAIR_TYPE)
@_register_operator(operator.iadd, PairType, PairType, returns=lambda _: PAIR_TYPE)
def _emit_pair_add(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.add(*arguments)


@_register_operator(operator.sub, PairType, PairType, returns=lambda _: PAIR_TYPE)
def _emit_pair_subtract(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.sub(*arguments)


def jit_intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define a function in LLVM IR. `definition` maps Numba argument types to a signature and a code generator."""
    return cast(Callable[..., Any], extending.intrinsic(prefer_literal=True)(definition))


def call_intrinsic(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    """Emit a call to the LLVM intrinsic or C function `name`."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


@jit_intrinsic
def make_pair(_: Any, first: Any, second: Any) -> Any:
    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pair = builder.insert_element(ir.VectorType(LLVM_INT64, 2)(None), arguments[0], LLVM_INT64(0))
        return builder.insert_element(pair, arguments[1], LLVM_INT64(1))

    return PAIR_TYPE(types.int64, types.int64), emit_ir


@jit_intrinsic
def as_pointer(_: Any, source: Any, element_name: Any) -> Any:
    """Cast a pointer, a struct, an integer address or a contiguous array to a pointer to `element_name`."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(source, types.Array):
            return builder.bitcast(context.make_array(source)(context, builder, arguments[0]).data, LLVM_POINTER)
        return builder.inttoptr(arguments[0], LLVM_POINTER) if isinstance(source, types.Integer) else arguments[0]

    return PointerType(element_name.literal_value)(source, element_name), emit_ir


@jit_intrinsic
def allocate_on_stack(_: Any, element_name: Any, element_count: Any) -> Any:
    """Return a pointer to uninitialised stack memory. Both arguments must be compile-time constants."""
    pointer_type = PointerType(element_name.literal_value)

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element_type = context.get_value_type(pointer_type.storage_type)
        memory = cgutils.alloca_once(builder, element_type, size=element_count.literal_value)
        memory.align = 64
        return builder.bitcast(memory, LLVM_POINTER)

    return pointer_type(element_name, element_count), emit_ir
