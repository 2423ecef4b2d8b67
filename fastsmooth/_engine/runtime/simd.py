"""Operations on vectors of eight float64, for compiled code. Each emits a few LLVM instructions.

The decorator lists the types of the result and of the operands. Callers leave out `e`, the emitter
of instructions, and write `load(array, start)`. A number given for a vector fills every lane.
Arrays are addressed flat, and unchecked unless NUMBA_BOUNDSCHECK is set.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastsmooth._engine.runtime.vector_type import (
    ARRAY,
    COLUMNS,
    DOUBLE,
    DOUBLES,
    ELEMENT,
    INT,
    INT32,
    INT64,
    INT64S,
    LANE_INDICES,
    LANES,
    MASK,
    VECTOR,
    operation,
)

# Memory


@operation(VECTOR, ARRAY, INT)
def load(e: Any, array: Any, start: Any) -> Any:
    """array[start : start + 8]"""
    return e.load(e.vector_address(array, start), align=8)


@operation(types.none, ARRAY, INT, VECTOR)
def store(e: Any, array: Any, start: Any, vector: Any) -> None:
    """array[start : start + 8] = vector"""
    e.store(vector, e.vector_address(array, start), align=8)


@operation(types.none, ARRAY, INT, VECTOR)
def accumulate(e: Any, array: Any, start: Any, vector: Any) -> None:
    """array[start : start + 8] += vector"""
    address = e.vector_address(array, start)
    e.store(e.fadd(e.load(address, align=8), vector, flags=["contract"]), address, align=8)


@operation(VECTOR, ARRAY, INT, INT, VECTOR)
def load_part(e: Any, array: Any, start: Any, stop: Any, fill: Any) -> Any:
    """array[start : start + 8], with `fill` in place of array[stop:]. Needs start < stop."""
    address, count = e.vector_address(array, start, 1), e.sub(stop, start)
    result = cgutils.alloca_once(e.builder, DOUBLES)
    with e.if_else(e.icmp_signed(">=", count, INT64(LANES)), likely=True) as (whole, part):
        with whole:
            e.store(e.load(e.vector_address(array, start), align=8), result)
        with part:
            operands = address, INT32(8), e.first_lanes(count), fill
            e.store(e.llvm("llvm.masked.load.v8f64.p0", DOUBLES, *operands), result)
    return e.load(result)


@operation(types.none, ARRAY, INT, INT, VECTOR)
def store_part(e: Any, array: Any, start: Any, stop: Any, vector: Any) -> None:
    """array[start : start + 8] = vector, leaving array[stop:] alone. Needs start < stop."""
    address, count = e.vector_address(array, start, 1), e.sub(stop, start)
    with e.if_else(e.icmp_signed(">=", count, INT64(LANES)), likely=True) as (whole, part):
        with whole:
            e.store(vector, e.vector_address(array, start), align=8)
        with part:
            operands = vector, address, INT32(8), e.first_lanes(count)
            e.llvm("llvm.masked.store.v8f64.p0", ir.VoidType(), *operands)


@operation(ELEMENT, ARRAY, INT)
def item(e: Any, array: Any, index: Any) -> Any:
    """array[index], without the test for a negative index."""
    return e.load(e.address(array, index, 1))


@operation(types.none, ARRAY, INT, ELEMENT)
def put(e: Any, array: Any, index: Any, value: Any) -> None:
    """array[index] = value, without the test for a negative index."""
    e.store(value, e.address(array, index, 1))


@operation(types.none, ARRAY, INT)
def prefetch(e: Any, array: Any, index: Any) -> None:
    """Start fetching array[index]. The index may be out of range."""
    address = e.bitcast(e.gep(array.data, [index]), cgutils.voidptr_t)
    e.llvm("llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))


def _scratch(context: Any, size: Any, dtype: Any) -> Any:
    """scratch(size, dtype) is an uninitialised array of constant size, on the caller's stack."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    kind = types.Array(dtype.dtype, 1, "C")

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_data_type(kind.dtype)
        data = cgutils.alloca_once(builder, element, size=size.literal_value)
        data.align = 64
        step = INT64(context.get_abi_sizeof(element))
        array = context.make_array(kind)(context, builder)
        shape = [INT64(size.literal_value)]
        context.populate_array(
            array, data=data, shape=shape, strides=[step], itemsize=step, meminfo=None
        )
        return array._getvalue()

    return kind(size, dtype), lower


scratch = intrinsic(prefer_literal=True)(_scratch)


# Lane by lane


@operation(VECTOR, VECTOR)
def splat(e: Any, number: Any) -> Any:
    """The vector with the number in every lane."""
    return number


@operation(VECTOR, MASK, VECTOR, VECTOR)
def where(e: Any, mask: Any, chosen: Any, other: Any) -> Any:
    return e.select(mask, chosen, other)


@operation(VECTOR, VECTOR, VECTOR)
def larger(e: Any, a: Any, b: Any) -> Any:
    """The maximum, or b if either is NaN."""
    return e.larger(a, b)


@operation(VECTOR, VECTOR, VECTOR)
def smaller(e: Any, a: Any, b: Any) -> Any:
    """The minimum, or b if either is NaN."""
    return e.smaller(a, b)


@operation(VECTOR, VECTOR)
def magnitude(e: Any, vector: Any) -> Any:
    return e.llvm("llvm.fabs.v8f64", DOUBLES, vector)


@operation(VECTOR, VECTOR)
def root(e: Any, vector: Any) -> Any:
    return e.llvm("llvm.sqrt.v8f64", DOUBLES, vector)


@operation(VECTOR, VECTOR)
def nearest(e: Any, vector: Any) -> Any:
    """The nearest whole number."""
    return e.llvm("llvm.rint.v8f64", DOUBLES, vector)


@operation(VECTOR, VECTOR, VECTOR, VECTOR)
def fused(e: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with a single rounding, on every processor."""
    return e.llvm("llvm.fma.v8f64", DOUBLES, a, b, c)


@operation(types.float64, types.float64, types.float64, types.float64)
def fused_number(e: Any, a: Any, b: Any, c: Any) -> Any:
    return e.llvm("llvm.fma.f64", DOUBLE, a, b, c)


@operation(INT, INT)
def bit_length(e: Any, whole: Any) -> Any:
    return e.sub(INT64(64), e.ctlz(whole, ir.IntType(1)(0)))


def _low_bits(e: Any, whole: Any) -> Any:
    """The bits of 2^52 + whole, which end in the integer. AVX2 has no conversion to int64."""
    return e.bitcast(e.fadd(whole, DOUBLES([2.0**52] * LANES)), INT64S)


@operation(types.none, ARRAY, INT, VECTOR)
def store_indices(e: Any, array: Any, start: Any, whole: Any) -> None:
    """Store whole numbers from 0 to below 2^52 in an array of int64."""
    indices = e.and_(_low_bits(e, whole), INT64S([2**52 - 1] * LANES))
    e.store(indices, e.bitcast(e.address(array, start), INT64S.as_pointer()), align=8)


@operation(types.none, ARRAY, INT, VECTOR)
def store_numbers(e: Any, array: Any, start: Any, vector: Any) -> None:
    """Store a vector in an array of int32, cutting off any fractions."""
    numbers = ir.VectorType(INT32, LANES)
    e.store(e.fptosi(vector, numbers), e.bitcast(e.address(array, start), numbers.as_pointer()), 4)


@operation(VECTOR, ARRAY, INT)
def load_indices(e: Any, array: Any, start: Any) -> Any:
    """Load a vector from an array of int64 that are from 0 to below 2^52."""
    indices = e.load(e.bitcast(e.address(array, start), INT64S.as_pointer()), align=8)
    two_to_52 = DOUBLES([2.0**52] * LANES)
    return e.fsub(e.bitcast(e.or_(indices, e.bitcast(two_to_52, INT64S)), DOUBLES), two_to_52)


@operation(VECTOR, VECTOR)
def two_to(e: Any, whole: Any) -> Any:
    """2^k for whole k from −1022 to 1023."""
    exponent = _low_bits(e, e.fadd(whole, DOUBLES([1023.0] * LANES)))
    return e.bitcast(e.shl(exponent, INT64S([52] * LANES)), DOUBLES)


@operation(VECTOR, VECTOR)
def exponent_of(e: Any, positive: Any) -> Any:
    """The whole k for which 2^k ≤ v < 2^(k + 1)."""
    biased, two_to_52 = e.lshr(e.bitcast(positive, INT64S), INT64S([52] * LANES)), 2.0**52
    as_float = e.bitcast(e.or_(biased, e.bitcast(DOUBLES([two_to_52] * LANES), INT64S)), DOUBLES)
    return e.fsub(as_float, DOUBLES([two_to_52 + 1023] * LANES))


# Across lanes


@operation(VECTOR)
def lane_numbers(e: Any) -> Any:
    """0, 1, …, 7"""
    return DOUBLES([float(number) for number in LANE_INDICES])


@operation(types.float64, VECTOR, INT)
def lane(e: Any, vector: Any, index: Any) -> Any:
    return e.extract_element(vector, index)


@operation(VECTOR, VECTOR, VECTOR)
def halves(e: Any, a: Any, b: Any) -> Any:
    """The first four lanes of a, then the first four of b."""
    return e.shuffle(a, b, [0, 1, 2, 3, 8, 9, 10, 11])


@operation(VECTOR, ARRAY, INT, VECTOR)
def count_below(e: Any, array: Any, start: Any, limits: Any) -> Any:
    """For each lane, how many of array[start : start + 16] are below that lane's limit."""
    # Count in the low bits of 2^52. A true comparison extends to the integer −1.
    count = e.bitcast(DOUBLES([2.0**52] * LANES), INT64S)
    for value in map(e.broadcast, e.items(array, start, 2 * LANES)):
        count = e.sub(count, e.sext(e.fcmp_ordered("<", value, limits), INT64S))
    return e.fsub(e.bitcast(count, DOUBLES), DOUBLES([2.0**52] * LANES))


@operation(types.boolean, MASK)
def every(e: Any, mask: Any) -> Any:
    """Whether the mask is true in every lane."""
    return e.llvm("llvm.vector.reduce.and.v8i1", ir.IntType(1), mask)


@operation(types.float64, VECTOR)
def total(e: Any, vector: Any) -> Any:
    return e.fold(e.fadd, vector)


@operation(types.float64, VECTOR)
def greatest(e: Any, vector: Any) -> Any:
    return e.fold(e.larger, vector)


@operation(types.float64, VECTOR)
def least(e: Any, vector: Any) -> Any:
    return e.fold(e.smaller, vector)


@operation(VECTOR, VECTOR)
def powers(e: Any, t: Any) -> Any:
    """1, t, …, t^7 for a number t: lane k is the product of t, t² and t⁴ over the bits of k."""
    result = ones = DOUBLES([1.0] * LANES)
    for bit in 1, 2, 4:
        result = e.fmul(
            result, e.shuffle(ones, t, [k + LANES * bool(k & bit) for k in LANE_INDICES])
        )
        t = e.fmul(t, t)
    return result


@operation(VECTOR, types.float64)
def four_powers(e: Any, t: Any) -> Any:
    """1, t, t², t³ twice over, as (1, t, 1, t)·(1, 1, t, t)², which is quicker than shuffles."""
    half = ir.VectorType(DOUBLE, 4)
    t = e.shuffle(e.broadcast(t), e.broadcast(t), [0] * 4)

    def t_or_one(chosen: list[float]) -> Any:
        product = e.fmul(t, half(chosen), flags=["contract"])
        return e.fadd(product, half([1 - k for k in chosen]), flags=["contract"])

    odd, high = t_or_one([0.0, 1.0, 0.0, 1.0]), t_or_one([0.0, 0.0, 1.0, 1.0])
    terms = e.fmul(odd, e.fmul(high, high))
    return e.shuffle(terms, terms, [0, 1, 2, 3] * 2)


@operation(VECTOR, VECTOR)
def reverse(e: Any, vector: Any) -> Any:
    return e.shuffle(vector, vector, LANE_INDICES[::-1])


# Eight vectors at once, as the columns of an 8 × 8 matrix


def _transpose(e: Any, array: Any, rows: list[Any]) -> Any:
    """Emit the columns of the matrix whose row i starts at array[rows[i]]."""

    def join(parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        low, high = join(parts[: len(parts) // 2]), join(parts[len(parts) // 2 :])
        return e.shuffle(low, high, list(range(2 * len(parts))))

    columns, pair = [], ir.VectorType(DOUBLE, 2).as_pointer()
    for k in range(0, LANES, 2):  # Loading pairs leaves only the cheapest shuffle to do.
        starts = [e.address(array, e.add(row, INT64(k)), 2) for row in rows]
        pairs = [e.load(e.bitcast(start, pair), align=8) for start in starts]
        even_rows, odd_rows = join(pairs[0::2]), join(pairs[1::2])
        for column in 0, 1:
            lanes = [i - i % 2 + column + i % 2 * LANES for i in LANE_INDICES]
            columns.append(e.shuffle(even_rows, odd_rows, lanes))
    return cgutils.pack_array(e.builder, columns)


@operation(COLUMNS, ARRAY, INT)
def load_columns(e: Any, array: Any, start: Any) -> Any:
    """The columns of the matrix whose rows follow one another from `start`."""
    return _transpose(e, array, [e.add(start, INT64(i * LANES)) for i in LANE_INDICES])


@operation(COLUMNS, ARRAY, ARRAY, INT)
def load_indexed_columns(e: Any, array: Any, starts: Any, first: Any) -> Any:
    """The columns of the matrix whose row i starts at starts[first + i]."""
    return _transpose(e, array, e.items(starts, first, LANES))


@operation(COLUMNS, ARRAY, INT)
def load_broadcast(e: Any, array: Any, start: Any) -> Any:
    """The columns of the matrix whose every row is array[start : start + 8]."""
    return cgutils.pack_array(e.builder, [*map(e.broadcast, e.items(array, start, LANES))])
