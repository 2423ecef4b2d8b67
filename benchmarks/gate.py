"""Fail if a workload is over 1.5 times slower in the working tree than at the base commit."""

import argparse
import contextlib
import functools
import importlib
import multiprocessing
import shutil
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.designs import sample
from benchmarks.measure import cold, ignore_grid_warnings, in_turns, run_script, seconds
from benchmarks.workloads import FIRST_CALLS, NOT_YET_THERE, SIZES, WORKLOADS

ROOT = Path(__file__).parents[1]
BASE_FILE = ROOT / "benchmarks" / "base"

LIMIT = 1.5
SUSPECT = 1.25  # the quick first look can be this far below the truth
MOST_SUSPECTS = 12  # the worst are enough for a verdict, and this bounds the time
_DOUBTFUL = 0.4  # more seconds for a case that differs, so that brief noise makes no suspect
# Hard designs take far longer for each row, and this many rows reach all their paths.
_FRIENDLY, _MOST_HARD_ROWS = ("sorted", "uniform"), 200_000
_TURN = 0.005  # seconds for which a quick call is repeated before the other commit has its turn


class Call(NamedTuple):
    name: str
    design: str
    n: int

    def __str__(self):
        return f"{self.name} [{self.design}, n = {self.n:,}]"

    def bind(self, fs):
        return functools.partial(WORKLOADS[self.name].call, fs, sample(self.design, self.n))


class Start(NamedTuple):
    name: str
    script: str

    def __str__(self):
        return self.name

    def bind(self, fs):
        return functools.partial(run_script, self.script, Path(fs.__file__).parents[1])


def all_cases():
    calls = {
        Call(
            name, design, min(n, workload.most_rows, n if design in _FRIENDLY else _MOST_HARD_ROWS)
        )
        for n in SIZES
        for name, workload in WORKLOADS.items()
        for design in workload.designs
    }
    calls = sorted(calls, key=lambda call: call[::-1])  # so that each sample is made once
    script = FIRST_CALLS["gaussian, n = 1,000"]
    return [*calls, Start("warm start", script), Start("cold start", cold(script))]


def _enter(tree):
    sys.path.insert(0, str(tree))
    ignore_grid_warnings()
    found = importlib.import_module("fastsmooth").__file__
    if not Path(found).is_relative_to(tree):
        raise ImportError(f"wanted the fastsmooth in {tree}, got {found}")


def _take_turn(case):
    call, times = case.bind(sys.modules["fastsmooth"]), []
    while sum(times) < _TURN:
        times.append(seconds(call))
    return statistics.median(times)


class Missing(Exception):
    """The base commit cannot run this case."""


@contextlib.contextmanager
def comparison(base, head):
    """A function that gives a case's slowdown, from a new process for each of two source trees."""
    spawn = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, spawn, _enter, (base,)) as old,
        ProcessPoolExecutor(1, spawn, _enter, (head,)) as new,
    ):

        def slowdown(case, rounds, budget):
            # A first turn may compile, so it is not timed and both take it at once.
            first_old, first_new = (side.submit(_take_turn, case) for side in (old, new))
            first_new.result()
            try:
                first_old.result()
            except NOT_YET_THERE as error:
                raise Missing(error) from None
            timers = [lambda s=side: s.submit(_take_turn, case).result() for side in (old, new)]
            ratios = []
            for least in budget, _DOUBTFUL:
                times = in_turns(*timers, rounds=rounds, budget=least)
                ratios += [new_time / old_time for old_time, new_time in times]
                if 1 / SUSPECT < statistics.median(ratios) < SUSPECT:
                    break
            return statistics.median(ratios)

        yield slowdown


def _first_look(cases, new_comparison):
    slowdowns, missing = {}, {}
    with new_comparison() as slowdown:
        for case in cases:
            try:
                slowdowns[case] = slowdown(case, rounds=2, budget=0.1)
            except Missing as reason:
                missing[case.name] = reason
            except Exception as error:
                error.add_note(f"while timing {case}")
                raise
    for name, reason in missing.items():
        print(f"new      {name}: at the base, {reason}")
    return slowdowns


def _second_look(suspects, new_comparison):
    """Each suspect's slowdown in two more pairs of processes, and in a third if those disagree."""
    looks = {case: [] for case in suspects}
    for attempt in range(3):
        pending = [c for c, seen in looks.items() if attempt < 2 or min(seen) <= LIMIT < max(seen)]
        with new_comparison() as slowdown:
            for case in pending:
                looks[case].append(slowdown(case, rounds=2, budget=1.0))
    return looks


def confirmed_slowdowns(cases, new_comparison):
    """Report on the cases, and return those that are slower than the limit allows."""
    first = _first_look(cases, new_comparison)
    ranked = sorted(first, key=first.get, reverse=True)
    suspects = [case for case in ranked if first[case] > SUSPECT]
    confirmed = []
    for case, looks in _second_look(suspects[:MOST_SUSPECTS], new_comparison).items():
        is_slower = statistics.median(looks) > LIMIT
        if is_slower:
            confirmed.append(case)
        again = ", ".join(f"{look:.2f}" for look in looks)
        print(f"{'SLOWER ' if is_slower else 'cleared'}  {case}: {first[case]:.2f}, then {again}")
    for case in suspects[MOST_SUSPECTS:]:
        print(f"suspect  {case}: {first[case]:.2f}, not measured again")
    for case in ranked:
        if first[case] < 1 / LIMIT:
            print(f"faster   {case}: {first[case]:.2f}; if it lasts, move the base")
    if first:
        middle = statistics.median(first.values())
        print(f"{len(first)} cases timed. The median takes {middle:.2f} times the base's time.")
    return confirmed


def export(commit, folder):
    archive = Path(folder, "source.tar")
    subprocess.run(["git", "archive", "-o", archive, commit, "fastsmooth"], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, folder)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gate", description=__doc__)
    parser.add_argument("--base", help="a commit; the default is the one in benchmarks/base")
    parser.add_argument("-k", default="", metavar="TEXT", help="only the cases with this text")
    options = parser.parse_args()
    commit = options.base or BASE_FILE.read_text().strip()
    cases = [case for case in all_cases() if options.k in str(case)]
    if not cases:
        parser.error(f"no case has {options.k!r} in its name")
    print(f"Timing {len(cases)} cases, as the working tree's time over that of {commit[:12]}.")
    with tempfile.TemporaryDirectory() as base:
        export(commit, base)
        confirmed = confirmed_slowdowns(cases, functools.partial(comparison, base, ROOT))
    if confirmed:
        sys.exit(f"Over {LIMIT} times slower than the base: {'; '.join(map(str, confirmed))}")
    print(f"Nothing is over {LIMIT} times slower than the base.")


if __name__ == "__main__":
    main()
