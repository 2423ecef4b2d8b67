"""`steps`, a `range` for compiled code whose loop stays as it is written.

LLVM unrolls a loop of unknown length several times over, and adds a second loop for the remainder.
Where the body is already a vector and the loop runs a few times, that only costs time, both to
compile and to run.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model, type_callable


def steps(*limits: int) -> Iterator[int]:
    """The same numbers as `range` gives for these arguments, whose step must be positive."""
    return iter(range(*limits))


class _StepsType(types.SimpleIteratorType):  # type: ignore[misc]
    """Numba's type for what `steps` returns."""


_STEPS = _StepsType("steps", types.int64)


@register_model(_StepsType)
class _StepsModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _StepsType) -> None:
        upcoming = "upcoming", types.EphemeralPointer(types.int64)
        super().__init__(manager, kind, [upcoming, ("stop", types.int64), ("step", types.int64)])


@type_callable(steps)  # type: ignore[untyped-decorator]
def _type_steps(context: Any) -> Any:
    return lambda start, stop=None, step=None: _STEPS


@lower_builtin(steps, types.VarArg(types.Integer))  # type: ignore[untyped-decorator]
def _lower_steps(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    state = context.make_helper(builder, _STEPS)
    zero, one = (context.get_constant(types.int64, value) for value in (0, 1))
    given = [
        context.cast(builder, *each, types.int64)
        for each in zip(arguments, signature.args, strict=True)
    ]
    start, state.stop, state.step = [zero, *given, one] if len(given) == 1 else [*given, one][:3]
    state.upcoming = cgutils.alloca_once_value(builder, start)
    return state._getvalue()


@lower_builtin("iternext", _StepsType)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _lower_next(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    state = context.make_helper(builder, _STEPS, arguments[0])
    number = builder.load(state.upcoming)
    builder.store(builder.add(number, state.step, flags=["nsw"]), state.upcoming)
    result.yield_(number)
    result.set_valid(builder.icmp_signed("<", number, state.stop))
    # LLVM does not unroll a loop that holds assembly, even if the assembly is empty.
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    builder.call(nothing, [], attrs=("nounwind",))
