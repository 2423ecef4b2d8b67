"""A vector of eight float64 for compiled code.

Numba vectorises only simple loops, and only across iterations. The engine also needs vectors
across the terms of one row, so it states them. LLVM maps them to whatever the processor has.

Arrays are addressed flat, and unchecked unless NUMBA_BOUNDSCHECK is set.
"""

import operator
from collections.abc import Callable
from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8

_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_DOUBLES, _INT64S = ir.VectorType(_DOUBLE, LANES), ir.VectorType(_INT64, LANES)
_BITS = ir.VectorType(ir.IntType(1), LANES)
_NUMBERS = list(range(LANES))


class _VectorType(types.Type):  # type: ignore[misc]
    """Numba's type for a vector, or for the mask that comparing vectors gives."""


_vector, _mask = _VectorType("vector"), _VectorType("mask")
Vector = Annotated[Any, _vector]


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, _DOUBLES if kind == _vector else _BITS)


class _Emitter:
    """LLVM's instruction builder, with the few idioms that the operations below share."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def __getattr__(self, instruction: str) -> Any:
        return getattr(self.builder, instruction)

    def shuffle(self, a: Any, b: Any, lanes: list[int]) -> Any:
        return self.shuffle_vector(a, b, ir.VectorType(_INT32, len(lanes))(lanes))

    def broadcast(self, scalar: Any) -> Any:
        first = self.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _INT32(0))
        return self.shuffle(first, first, [0] * LANES)

    def llvm(self, name: str, returns: Any, *args: Any) -> Any:
        prototype = ir.FunctionType(returns, [arg.type for arg in args])
        return self.call(cgutils.get_or_insert_function(self.module, prototype, name), args)

    def address(self, array: Any, index: Any, count: int = LANES) -> Any:
        if self.context.enable_boundscheck:
            for end in (index, self.add(index, _INT64(count - 1))):
                cgutils.do_boundscheck(self.context, self.builder, end, array.nitems)
        return self.gep(array.data, [index], inbounds=True)

    def items(self, array: Any, start: Any, count: int) -> list[Any]:
        return [self.load(self.address(array, self.add(start, _INT64(k)), 1)) for k in range(count)]

    def vector_address(self, array: Any, index: Any, count: int = LANES) -> Any:
        return self.bitcast(self.address(array, index, count), _DOUBLES.as_pointer())

    def larger(self, a: Any, b: Any) -> Any:
        return self.select(self.fcmp_ordered(">", a, b), a, b)

    def fold(self, combine: Callable[[Any, Any], Any], vector: Any) -> Any:
        for half in 4, 2, 1:
            low, high = _NUMBERS[:half], _NUMBERS[half : 2 * half]
            vector = combine(self.shuffle(vector, vector, low), self.shuffle(vector, vector, high))
        return self.extract_element(vector, _INT32(0))

    def first_lanes(self, count: Any) -> Any:
        return self.icmp_signed("<", _INT64S(_NUMBERS), self.broadcast(count))

    def operand(self, value: Any, given: Any, wanted: Any) -> Any:
        if isinstance(given, types.Array):
            return self.context.make_array(given)(self.context, self.builder, value)
        if wanted == _vector and given != _vector:
            return self.broadcast(self.operand(value, given, types.float64))
        return self.context.cast(self.builder, value, given, wanted)


def _operation(returns: Any, *takes: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(e, *operands)` callable from compiled code. Numbers broadcast to vectors."""

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            e = _Emitter(context, builder)
            values = cgutils.unpack_tuple(builder, args[0], len(takes))
            given = signature.args[0]
            wanted = [given[0].dtype if kind is _element else kind for kind in takes]
            result = emit(e, *map(e.operand, values, given, wanted))
            if returns is _element:  # a bool is a byte in memory, but a bit as a value
                return context.data_model_manager[signature.return_type].from_data(builder, result)
            return context.get_dummy_value() if returns == types.none else result

        def typer(context: Any, *args: Any) -> Any:
            result = args[0].dtype if returns is _element else returns
            return result(types.StarArgTuple.from_types(args)), lower

        return intrinsic(typer)

    return define


_array, _element, _int = types.Array, object(), types.int64


def _define_operator(function: Any, returns: Any, emit: Callable[..., Any]) -> None:
    def typer(a: Any, b: Any) -> Any:
        return returns if _vector in (a, b) else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        e = _Emitter(context, builder)
        return emit(e, *map(e.operand, args, signature.args, (_vector, _vector)))

    type_callable(function)(lambda context: typer)
    for pair in (
        (_VectorType, _VectorType),
        (_VectorType, types.Number),
        (types.Number, _VectorType),
    ):
        lower_builtin(function, *pair)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda e, a, b: getattr(e, name)(a, b, flags=["contract"])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in getattr(operator, _name), getattr(operator, "i" + _name):
        _define_operator(_function, _vector, _arithmetic(_instruction))
_define_operator(operator.lt, _mask, lambda e, a, b: e.fcmp_ordered("<", a, b))
_define_operator(operator.le, _mask, lambda e, a, b: e.fcmp_ordered("<=", a, b))


# Memory


@_operation(_vector, _array, _int)
def load(e: Any, array: Any, start: Any) -> Any:
    """array[start : start + 8]"""
    return e.load(e.vector_address(array, start), align=8)


@_operation(types.none, _array, _int, _vector)
def store(e: Any, array: Any, start: Any, vector: Any) -> None:
    """array[start : start + 8] = vector"""
    e.store(vector, e.vector_address(array, start), align=8)


@_operation(types.none, _array, _int, _vector)
def accumulate(e: Any, array: Any, start: Any, vector: Any) -> None:
    """array[start : start + 8] += vector"""
    address = e.vector_address(array, start)
    e.store(e.fadd(e.load(address, align=8), vector, flags=["contract"]), address, align=8)


@_operation(_vector, _array, _int, _int, _vector)
def load_part(e: Any, array: Any, start: Any, stop: Any, fill: Any) -> Any:
    """As `load`, with `fill` in the lanes from `stop` on. Needs start < stop."""
    address, count = e.vector_address(array, start, 1), e.sub(stop, start)
    result = cgutils.alloca_once(e.builder, _DOUBLES)
    with e.if_else(e.icmp_signed(">=", count, _INT64(LANES)), likely=True) as (whole, part):
        with whole:
            e.store(e.load(e.vector_address(array, start), align=8), result)
        with part:
            operands = address, _INT32(8), e.first_lanes(count), fill
            e.store(e.llvm("llvm.masked.load.v8f64.p0", _DOUBLES, *operands), result)
    return e.load(result)


@_operation(types.none, _array, _int, _int, _vector)
def store_part(e: Any, array: Any, start: Any, stop: Any, vector: Any) -> None:
    """As `store`, leaving array[stop:] alone. Needs start < stop."""
    address, count = e.vector_address(array, start, 1), e.sub(stop, start)
    with e.if_else(e.icmp_signed(">=", count, _INT64(LANES)), likely=True) as (whole, part):
        with whole:
            e.store(vector, e.vector_address(array, start), align=8)
        with part:
            operands = vector, address, _INT32(8), e.first_lanes(count)
            e.llvm("llvm.masked.store.v8f64.p0", ir.VoidType(), *operands)


@_operation(_element, _array, _int)
def item(e: Any, array: Any, index: Any) -> Any:
    """array[index], without the test for a negative index."""
    return e.load(e.address(array, index, 1))


@_operation(types.none, _array, _int, _element)
def put(e: Any, array: Any, index: Any, value: Any) -> None:
    """array[index] = value, without the test for a negative index."""
    e.store(value, e.address(array, index, 1))


@_operation(types.none, _array, _int)
def prefetch(e: Any, array: Any, index: Any) -> None:
    """Start fetching array[index]. The index may be out of range."""
    address = e.bitcast(e.gep(array.data, [index]), cgutils.voidptr_t)
    e.llvm("llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))


@intrinsic(prefer_literal=True)
def scratch(context: Any, size: Any, dtype: Any) -> Any:
    """An uninitialised array of constant size, on the caller's stack."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    kind = types.Array(dtype.dtype, 1, "C")

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_data_type(kind.dtype)
        data = cgutils.alloca_once(builder, element, size=size.literal_value)
        data.align = 64
        step = _INT64(context.get_abi_sizeof(element))
        array = context.make_array(kind)(context, builder)
        shape = [_INT64(size.literal_value)]
        context.populate_array(
            array, data=data, shape=shape, strides=[step], itemsize=step, meminfo=None
        )
        return array._getvalue()

    return kind(size, dtype), lower


# Lane by lane


@_operation(_vector, _vector)
def splat(e: Any, number: Any) -> Any:
    """The number in every lane."""
    return number


@_operation(_vector, _mask, _vector, _vector)
def where(e: Any, mask: Any, chosen: Any, other: Any) -> Any:
    return e.select(mask, chosen, other)


@_operation(_vector, _vector, _vector)
def larger(e: Any, a: Any, b: Any) -> Any:
    """The maximum; b if either is NaN."""
    return e.larger(a, b)


@_operation(_vector, _vector, _vector)
def smaller(e: Any, a: Any, b: Any) -> Any:
    """The minimum; b if either is NaN."""
    return e.select(e.fcmp_ordered("<", a, b), a, b)


@_operation(_vector, _vector)
def magnitude(e: Any, vector: Any) -> Any:
    return e.llvm("llvm.fabs.v8f64", _DOUBLES, vector)


@_operation(_vector, _vector)
def root(e: Any, vector: Any) -> Any:
    return e.llvm("llvm.sqrt.v8f64", _DOUBLES, vector)


@_operation(_vector, _vector)
def nearest(e: Any, vector: Any) -> Any:
    """The nearest whole number."""
    return e.llvm("llvm.rint.v8f64", _DOUBLES, vector)


@_operation(_vector, _vector, _vector, _vector)
def fused(e: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with a single rounding, on every processor."""
    return e.llvm("llvm.fma.v8f64", _DOUBLES, a, b, c)


def _low_bits(e: Any, whole: Any) -> Any:
    """Adding 2^52 leaves a whole number in the low bits; AVX2 has no conversion to int64."""
    return e.bitcast(e.fadd(whole, _DOUBLES([2.0**52] * LANES)), _INT64S)


@_operation(types.none, _array, _int, _vector)
def store_indices(e: Any, array: Any, start: Any, whole: Any) -> None:
    """As `store`, for whole numbers from 0 to 2^52 and an array of int64."""
    indices = e.and_(_low_bits(e, whole), _INT64S([2**52 - 1] * LANES))
    e.store(indices, e.bitcast(e.address(array, start), _INT64S.as_pointer()), align=8)


@_operation(_vector, _array, _int)
def load_indices(e: Any, array: Any, start: Any) -> Any:
    """The reverse of `store_indices`."""
    indices = e.load(e.bitcast(e.address(array, start), _INT64S.as_pointer()), align=8)
    two_to_52 = _DOUBLES([2.0**52] * LANES)
    return e.fsub(e.bitcast(e.or_(indices, e.bitcast(two_to_52, _INT64S)), _DOUBLES), two_to_52)


@_operation(_vector, _vector)
def two_to(e: Any, whole: Any) -> Any:
    """2^k for whole k from −1022 to 1023."""
    exponent = _low_bits(e, e.fadd(whole, _DOUBLES([1023.0] * LANES)))
    return e.bitcast(e.shl(exponent, _INT64S([52] * LANES)), _DOUBLES)


# Across lanes


@_operation(_vector)
def lane_numbers(e: Any) -> Any:
    """0, 1, …, 7"""
    return _DOUBLES([float(number) for number in _NUMBERS])


@_operation(types.float64, _vector, _int)
def lane(e: Any, vector: Any, index: Any) -> Any:
    return e.extract_element(vector, index)


@_operation(_vector, _vector, _vector)
def halves(e: Any, a: Any, b: Any) -> Any:
    """The first four lanes of a, then the first four of b."""
    return e.shuffle(a, b, [0, 1, 2, 3, 8, 9, 10, 11])


@_operation(_vector, _array, _int, _vector)
def count_below(e: Any, array: Any, start: Any, limits: Any) -> Any:
    """How many of array[start : start + 16] are below each limit."""
    count = e.bitcast(_DOUBLES([2.0**52] * LANES), _INT64S)
    for value in map(e.broadcast, e.items(array, start, 2 * LANES)):
        count = e.sub(count, e.sext(e.fcmp_ordered("<", value, limits), _INT64S))
    return e.fsub(e.bitcast(count, _DOUBLES), _DOUBLES([2.0**52] * LANES))


@_operation(types.boolean, _mask)
def every(e: Any, mask: Any) -> Any:
    return e.llvm("llvm.vector.reduce.and.v8i1", ir.IntType(1), mask)


@_operation(types.float64, _vector)
def total(e: Any, vector: Any) -> Any:
    return e.fold(e.fadd, vector)


@_operation(types.float64, _vector)
def greatest(e: Any, vector: Any) -> Any:
    return e.fold(e.larger, vector)


@_operation(_vector, _vector)
def powers(e: Any, t: Any) -> Any:
    """1, t, …, t^7 for a number t: lane k is the product of t, t² and t⁴ over the bits of k."""
    result = ones = _DOUBLES([1.0] * LANES)
    for bit in 1, 2, 4:
        result = e.fmul(result, e.shuffle(ones, t, [k + LANES * bool(k & bit) for k in _NUMBERS]))
        t = e.fmul(t, t)
    return result


@_operation(_vector, types.float64)
def four_powers(e: Any, t: Any) -> Any:
    """1, t, t², t³ twice over, as (1, t, 1, t)·(1, 1, t, t)². Arithmetic beats shuffles here."""
    half = ir.VectorType(_DOUBLE, 4)
    t = e.shuffle(e.broadcast(t), e.broadcast(t), [0] * 4)

    def choose(m):
        return e.fadd(
            e.fmul(t, half(m), flags=["contract"]), half([1 - k for k in m]), flags=["contract"]
        )

    odd, high = choose([0.0, 1.0, 0.0, 1.0]), choose([0.0, 0.0, 1.0, 1.0])
    terms = e.fmul(odd, e.fmul(high, high))
    return e.shuffle(terms, terms, [0, 1, 2, 3] * 2)


@_operation(_vector, _vector)
def reverse(e: Any, vector: Any) -> Any:
    return e.shuffle(vector, vector, _NUMBERS[::-1])


# Eight vectors at once: the columns of an 8 × 8 matrix whose rows lie in an array.

_columns = types.UniTuple(_vector, LANES)


def _transpose(e: Any, array: Any, rows: list[Any]) -> Any:
    def join(parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        low, high = join(parts[: len(parts) // 2]), join(parts[len(parts) // 2 :])
        return e.shuffle(low, high, list(range(2 * len(parts))))

    columns, pair = [], ir.VectorType(_DOUBLE, 2).as_pointer()
    for k in range(0, LANES, 2):  # loading pairs leaves only the cheapest shuffle to do
        starts = [e.address(array, e.add(row, _INT64(k)), 2) for row in rows]
        pairs = [e.load(e.bitcast(start, pair), align=8) for start in starts]
        even_rows, odd_rows = join(pairs[0::2]), join(pairs[1::2])
        for column in 0, 1:
            lanes = [i - i % 2 + column + i % 2 * LANES for i in _NUMBERS]
            columns.append(e.shuffle(even_rows, odd_rows, lanes))
    return cgutils.pack_array(e.builder, columns)


@_operation(_columns, _array, _int)
def load_columns(e: Any, array: Any, start: Any) -> Any:
    """The rows follow one another from `start`."""
    return _transpose(e, array, [e.add(start, _INT64(i * LANES)) for i in _NUMBERS])


@_operation(_columns, _array, _array, _int)
def load_indexed_columns(e: Any, array: Any, starts: Any, first: Any) -> Any:
    """Row i starts at starts[first + i]."""
    return _transpose(e, array, e.items(starts, first, LANES))


@_operation(_columns, _array, _int)
def load_broadcast(e: Any, array: Any, start: Any) -> Any:
    """Every row is the one at `start`."""
    return cgutils.pack_array(e.builder, [*map(e.broadcast, e.items(array, start, LANES))])
