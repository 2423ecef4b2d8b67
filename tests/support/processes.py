"""Running a script in a new process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import fastsmooth as fs

PACKAGE = Path(fs.__file__).parent
CHECKOUT = Path(__file__).parents[2]  # A script that imports from the tests must start here.
PRELUDE = """
import numpy as np, fastsmooth as fs
x = np.random.default_rng(0).random(400_000)
def line_is_kept(kernel="gaussian"):
    return bool(np.abs(fs.loclin(x, x, 0.01, kernel=kernel) - x).max() < 1e-9)
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or /dev/null")


def start(script, root=PACKAGE.parent, **env):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    inherited = {name: value for name, value in os.environ.items() if name not in env}
    env = {**inherited, **{name: str(value) for name, value in env.items() if value}}
    return subprocess.Popen(command, cwd=root, env=env, stdout=subprocess.PIPE, text=True)


def output(process, seconds=240):
    with process:
        try:
            printed = process.communicate(timeout=seconds)[0]
        finally:
            process.kill()
    assert process.returncode == 0
    return printed.strip()
