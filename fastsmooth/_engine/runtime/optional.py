"""Optional arrays. A compiled function has one signature, so it cannot be given None for one."""

from typing import Any

from numba import types
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray


def is_present(array: NDArray[Any]) -> bool:
    """Whether an optional array was given. An empty one, such as ABSENT, stands for None.

    The two registrations below make this function callable from compiled code too.
    """
    return len(array) > 0


@type_callable(is_present)  # type: ignore[untyped-decorator]
def _type_is_present(context: Any) -> Any:
    return lambda array: types.boolean


@lower_builtin(is_present, types.Array)  # type: ignore[untyped-decorator]
def _lower_is_present(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    size = context.make_array(signature.args[0])(context, builder, arguments[0]).nitems
    return builder.icmp_signed(">", size, size.type(0))
