import contextlib

import pytest
from hypothesis import settings

import fastsmooth as fs
from tests.support.compiled import Calls, before_each_call
from tests.support.condensing import as_if_wide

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


@pytest.fixture(params=[contextlib.nullcontext, as_if_wide], ids=["as usual", "as if wide"])
def each_route(request):
    """Small data gets the narrow method, so a test of exactness also runs without that."""
    with request.param():
        yield


@pytest.fixture
def calls():
    """The arguments of every call from Python into compiled code, by the function's name."""
    seen = Calls()
    with before_each_call(seen.record):
        yield seen
