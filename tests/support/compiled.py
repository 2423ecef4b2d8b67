"""The engine's entry functions, which are the compiled ones that Python calls, and their calls."""

import contextlib
from unittest import mock

from fastsmooth._engine.runtime.compiling import EntryFunction
from fastsmooth._engine.runtime.precompiling import entry_functions

# The steps that tests watch for. A module's name stands for the only entry function in it.
SURVEY = "arrays.surveys"
PLAN_SORT = "ordering.sort._classify"
SORT = "ordering.sort._deal"
MERGE_TIES = "ordering.sites"
BUILD_TREE = "ordering.tree"
MERGE_CELLS = "gaussian.cells._merge_cells"
EVALUATE_PIECES = "gaussian.pieces._evaluate"
CONDENSE = "gaussian.leaves._condense"
DIRECT = "gaussian.direct._solve_directly"
PANELS = "gaussian.panels"
SINGLE_POINTS = "gaussian.single_points"
TALLY_PIECES = "gaussian.pieces._tally_pieces"
TALLY_LEAVES = "gaussian.leaf_scores"
NARROW = "narrow.fits._fit_narrow"
FILTER = "narrow.filters._convolve"
RUNNING_MEANS = "narrow.filters._running_means"
SWEEP = "sweep.slide"
CAREFUL = "careful.fits"
REFIT = "solving.refits._put_back"
MULTIPLY = "solving.products"
BUILD_KD_TREE = "columns.kd_tree._cut_up"
FIT_WINDOWS = "columns.window_fits"
BOUND_PATCH = "columns.grid.error_scales"
READ_GRID = "columns.grid.fits"


def full_name(name):
    """Return the dotted name of the one entry function that has these components in its own."""
    matches = [full for full in entry_functions() if f".{name}." in f".{full}."]
    if len(matches) != 1:
        raise KeyError(f"{name!r} must name one entry function, but names {matches or 'none'}")
    return matches[0]


@contextlib.contextmanager
def before_each_call(hook):
    """Run hook(name, args) before every call from Python into compiled code."""
    call = EntryFunction.__call__

    def hooked(function, *args):
        hook(function.name.removeprefix("fastsmooth._engine."), args)
        return call(function, *args)

    with mock.patch.object(EntryFunction, "__call__", hooked):
        yield


class Calls:
    """The arguments of each call of each entry function.

    A name that fits no function, or several, raises KeyError, so it cannot pass for "never called".
    """

    def __init__(self):
        self.clear()

    def clear(self):
        self._arguments = {name: [] for name in entry_functions()}

    def record(self, name, args):
        self._arguments[name].append(args)

    def __getitem__(self, name):
        return self._arguments[full_name(name)]

    def among(self, *names):
        """Return those of the names whose functions were called."""
        return {name for name in names if self[name]}
