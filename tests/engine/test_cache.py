"""Compiling, and the cache of compiled code."""

import os
import shutil
import zipfile

import pytest

from tests.support.processes import PACKAGE, output, posix_only, start

# The smallest use of compiled code, for the tests that must compile from nothing.
SURVEY = "from fastsmooth._engine.arrays import survey; print(survey(x).has_nan)"


@pytest.fixture
def installed(tmp_path):
    """A folder holding a copy of the package that has never been compiled."""
    shutil.copytree(PACKAGE, tmp_path / "fastsmooth", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def edit(root):
    """Change a function that the survey calls, in another file, so that it finds a NaN."""
    callee = root / "fastsmooth/_engine/runtime/simd.py"
    source = callee.read_text("utf-8")
    callee.write_text(source.replace("e.select(mask, chosen, other)", "other"), "utf-8")


def entries(folder):
    return set(folder.rglob("*.nb[ic]"))


def test_several_processes_compile_at_once(tmp_path):
    processes = [start("print(line_is_kept())", NUMBA_CACHE_DIR=tmp_path) for _ in range(3)]
    assert [output(process) for process in processes] == ["True"] * 3
    log = output(start("assert line_is_kept()", NUMBA_CACHE_DIR=tmp_path, NUMBA_DEBUG_CACHE=1))
    assert "data loaded" in log
    assert "data saved" not in log
    assert not list(tmp_path.rglob("sweep*")), "the call compiled more than it needed"


@posix_only
def test_no_writable_cache_folder(installed):
    (installed / "fastsmooth/_engine/arrays/__pycache__").touch()  # a file, which stops even root
    nowhere = {"HOME": os.devnull, "XDG_CACHE_HOME": None, "NUMBA_CACHE_DIR": None}
    assert output(start(SURVEY, installed, **nowhere)) == "False"
    assert not list(installed.rglob("*.nbi"))


def test_an_upgrade_runs_fresh_code_and_removes_only_its_own_stale_entries(installed):
    assert output(start(SURVEY, installed, NUMBA_CACHE_DIR=None)) == "False"
    stale = entries(installed)
    others = {next(iter(stale)).with_name(name) for name in ("mine.f-3.py315.nbi", "notes.nbc")}
    for path in others:
        path.touch()
    edit(installed)
    assert output(start(SURVEY, installed, NUMBA_CACHE_DIR=None)) == "True"
    assert entries(installed) & (stale | others) == others
    assert len(entries(installed) - others) == len(stale) == 2


@posix_only
def test_an_upgraded_zip_runs_fresh_code(installed):
    env = {"PYTHONPATH": installed / "site.zip", "XDG_CACHE_HOME": installed, "HOME": installed}
    (elsewhere := installed / "elsewhere").mkdir()
    for expected in "False", "True":
        with zipfile.ZipFile(env["PYTHONPATH"], "w") as archive:
            for path in installed.glob("fastsmooth/**/*.py"):
                archive.write(path, path.relative_to(installed))
        assert output(start(SURVEY, elsewhere, **env)) == expected
        assert len(entries(installed)) == 2
        edit(installed)


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_a_truncated_entry_is_compiled_again(suffix, tmp_path):
    output(start(SURVEY, NUMBA_CACHE_DIR=tmp_path))
    [path] = tmp_path.rglob("*" + suffix)
    os.truncate(path, path.stat().st_size // 2)
    for step in "data saved", "data loaded":
        log = output(start(SURVEY, NUMBA_CACHE_DIR=tmp_path, NUMBA_DEBUG_CACHE=1))
        assert step in log
        assert log.endswith("False")


@posix_only
def test_a_full_disk_does_not_stop_a_call(tmp_path):
    script = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)); " + SURVEY
    assert output(start(script, NUMBA_CACHE_DIR=tmp_path)) == "False"
    assert not list(tmp_path.rglob("*.nbc"))


def test_code_without_bounds_checks_is_not_taken_for_code_with_them(tmp_path):
    output(start(SURVEY, NUMBA_CACHE_DIR=tmp_path))
    output(start(SURVEY, NUMBA_CACHE_DIR=tmp_path, NUMBA_BOUNDSCHECK=1))
    assert len(entries(tmp_path)) == 4


def test_it_compiles_even_if_the_user_s_own_code_does_not(tmp_path):
    script = "import numba; print(line_is_kept(), numba.njit(line_is_kept) is line_is_kept)"
    assert output(start(script, NUMBA_DISABLE_JIT=1, NUMBA_CACHE_DIR=tmp_path)) == "True True"
