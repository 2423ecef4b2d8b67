"""Annotations for contiguous arrays, which tell both mypy and Numba the type."""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

# Inputs are read-only, a type that a writable array also matches. Outputs are named Out….
Floats = Annotated[NDArray[np.float64], types.Array(types.float64, 1, "C", readonly=True)]
Table = Annotated[NDArray[np.float64], types.Array(types.float64, 2, "C", readonly=True)]
OutFloats = Annotated[NDArray[np.float64], types.float64[::1]]
OutTable = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Indices = Annotated[NDArray[np.int64], types.int64[::1]]
IndexTable = Annotated[NDArray[np.int64], types.int64[:, ::1]]
Bits = Annotated[NDArray[np.int64], types.Array(types.int64, 2, "C", readonly=True)]
Order = Annotated[NDArray[np.uint32], types.uint32[::1]]
Numbers = Annotated[NDArray[np.int32], types.int32[::1]]
Shorts = Annotated[NDArray[np.uint16], types.uint16[::1]]
DoubleDoubles = Annotated[NDArray[np.complex128], types.complex128[::1]]  # see double_double.py
Flags = Annotated[NDArray[np.bool_], types.boolean[::1]]
