import collections

import pytest
from hypothesis import settings

import fastsmooth as fs
from fastsmooth._engine.runtime import compiling

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150
)
settings.load_profile("seeded")


@pytest.fixture(params=list(fs.kernels.KERNELS))
def kernel(request):
    return request.param


@pytest.fixture(params=range(4), ids="degree{}".format)
def degree(request):
    return request.param


@pytest.fixture
def calls(monkeypatch):
    """The arguments of every call from Python into compiled code, by the function's name."""
    seen, call = collections.defaultdict(list), compiling._Lazy.__call__

    def record(self, *args):
        seen[self.__name__].append(args)
        return call(self, *args)

    monkeypatch.setattr(compiling._Lazy, "__call__", record)
    return seen
