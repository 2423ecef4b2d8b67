"""Teaching Numba a vector of eight float64, with its arithmetic. `simd` has the operations.

Numba vectorises only simple loops, and only across iterations. The engine also needs vectors across
the terms of one row, so it writes them explicitly. LLVM maps them to whatever the processor has.
Vectors have + − * / and < <= > >=, but no unary minus: write -1.0 * v.
"""

import operator
from collections.abc import Callable
from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8

# These are LLVM's types. A plural is a vector.
DOUBLE, INT32, INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
DOUBLES, INT64S = ir.VectorType(DOUBLE, LANES), ir.VectorType(INT64, LANES)
_MASK_BITS = ir.VectorType(ir.IntType(1), LANES)
LANE_INDICES = list(range(LANES))


class _VectorType(types.Type):  # type: ignore[misc]
    """Numba's type for a vector, or for the mask that comparing vectors gives."""


VECTOR, MASK = _VectorType("vector"), _VectorType("mask")
# In an operation's signature, ELEMENT stands for the dtype of its first operand, an array.
ARRAY, ELEMENT, INT = types.Array, object(), types.int64
Vector = Annotated[Any, VECTOR]
COLUMNS = types.UniTuple(VECTOR, LANES)
Columns = Annotated[Any, COLUMNS]


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, DOUBLES if kind == VECTOR else _MASK_BITS)


class _Emitter:
    """LLVM's instruction builder, with the few idioms that the operations share."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def __getattr__(self, instruction: str) -> Any:
        return getattr(self.builder, instruction)

    def shuffle(self, a: Any, b: Any, lanes: list[int]) -> Any:
        """Pick lanes from a and b, where the numbers of b's lanes follow those of a's."""
        return self.shuffle_vector(a, b, ir.VectorType(INT32, len(lanes))(lanes))

    def broadcast(self, scalar: Any) -> Any:
        first = self.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, INT32(0))
        return self.shuffle(first, first, [0] * LANES)

    def llvm(self, name: str, returns: Any, *args: Any) -> Any:
        """Call the LLVM intrinsic of this name."""
        prototype = ir.FunctionType(returns, [arg.type for arg in args])
        return self.call(cgutils.get_or_insert_function(self.module, prototype, name), args)

    def address(self, array: Any, index: Any, count: int = LANES) -> Any:
        """Point at array[index]. With bounds checks on, `count` items must lie in range."""
        if self.context.enable_boundscheck:
            for end in (index, self.add(index, INT64(count - 1))):
                cgutils.do_boundscheck(self.context, self.builder, end, array.nitems)
        return self.gep(array.data, [index], inbounds=True)

    def items(self, array: Any, start: Any, count: int) -> list[Any]:
        return [self.load(self.address(array, self.add(start, INT64(k)), 1)) for k in range(count)]

    def vector_address(self, array: Any, index: Any, count: int = LANES) -> Any:
        return self.bitcast(self.address(array, index, count), DOUBLES.as_pointer())

    def larger(self, a: Any, b: Any) -> Any:
        return self.select(self.fcmp_ordered(">", a, b), a, b)

    def smaller(self, a: Any, b: Any) -> Any:
        return self.select(self.fcmp_ordered("<", a, b), a, b)

    def fold(self, combine: Callable[[Any, Any], Any], vector: Any) -> Any:
        """Reduce a vector to one number, by combining its halves three times."""
        for half in 4, 2, 1:
            low, high = LANE_INDICES[:half], LANE_INDICES[half : 2 * half]
            vector = combine(self.shuffle(vector, vector, low), self.shuffle(vector, vector, high))
        return self.extract_element(vector, INT32(0))

    def first_lanes(self, count: Any) -> Any:
        """The mask of the first `count` lanes."""
        return self.icmp_signed("<", INT64S(LANE_INDICES), self.broadcast(count))

    def operand(self, value: Any, given: Any, wanted: Any) -> Any:
        """Convert an argument from its `given` Numba type to the one that is `wanted`."""
        if isinstance(given, types.Array):
            return self.context.make_array(given)(self.context, self.builder, value)
        if wanted == VECTOR and given != VECTOR:
            return self.broadcast(self.operand(value, given, types.float64))
        return self.context.cast(self.builder, value, given, wanted)


def operation(returns: Any, *takes: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(e, *operands)` callable from compiled code, as a function of the operands.

    The arguments are the types of the result and of each operand. `emit` runs at compile time, and
    writes LLVM instructions through the emitter `e`.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            e = _Emitter(context, builder)
            values = cgutils.unpack_tuple(builder, args[0], len(takes))
            given = signature.args[0]
            wanted = [given[0].dtype if kind is ELEMENT else kind for kind in takes]
            result = emit(e, *map(e.operand, values, given, wanted, strict=True))
            if returns is ELEMENT:  # A bool is a byte in memory, but a bit as a value.
                return context.data_model_manager[signature.return_type].from_data(builder, result)
            return context.get_dummy_value() if returns == types.none else result

        def typer(context: Any, *args: Any) -> Any:
            result = args[0].dtype if returns is ELEMENT else returns
            return result(types.StarArgTuple.from_types(args)), lower

        return intrinsic(typer)

    return define


def _define_operator(function: Any, returns: Any, emit: Callable[..., Any]) -> None:
    """Define a binary operator for two vectors, or for a vector and a number in either order."""

    def typer(a: Any, b: Any) -> Any:
        return returns if VECTOR in (a, b) else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        e = _Emitter(context, builder)
        return emit(e, *map(e.operand, args, signature.args, (VECTOR, VECTOR), strict=True))

    type_callable(function)(lambda context: typer)
    for pair in (
        (_VectorType, _VectorType),
        (_VectorType, types.Number),
        (types.Number, _VectorType),
    ):
        lower_builtin(function, *pair)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda e, a, b: getattr(e, name)(a, b, flags=["contract"])


def _comparison(relation: str) -> Callable[..., Any]:
    return lambda e, a, b: e.fcmp_ordered(relation, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in getattr(operator, _name), getattr(operator, "i" + _name):
        _define_operator(_function, VECTOR, _arithmetic(_instruction))
for _name, _relation in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define_operator(getattr(operator, _name), MASK, _comparison(_relation))
