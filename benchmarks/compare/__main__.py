"""Measure fastsmooth beside its peers, print every table, and write the users' into the docs.

With no section named, this runs them all, which takes about 45 minutes.
"""

import argparse
import inspect

from benchmarks.compare import (
    beside_peers,
    by_design,
    chunks,
    columns,
    containers,
    features,
    pages,
    scaling,
    studies,
    uncertainty,
)
from benchmarks.designs import ALL_DESIGNS
from benchmarks.measure import ignore_grid_warnings
from benchmarks.workloads import SIZES, USUAL_DESIGNS, WORKLOADS

# Each function gives a table in Markdown, or a plot. Its docstring is printed as the caption.
SECTIONS = {
    "wide": [beside_peers.wide],
    "main": [beside_peers.targets, beside_peers.peers, beside_peers.headline],
    "calls": [beside_peers.call_times],
    "designs": [by_design.design_targets, by_design.design_passes, by_design.design_times],
    "scaling": [scaling.exact_methods, scaling.time_against_n],
    "worst": [studies.worst_cases],
    "others": [studies.worst_of_others],
    "columns": [columns.column_targets, columns.column_times, columns.column_designs],
    "uncertainty": [uncertainty.uncertainty],
    "containers": [containers.containers],
    "features": [features.feature_targets, features.feature_times, features.cubes_and_plots],
    "dask": [chunks.dask_targets, chunks.dask_times],
    "grid": [studies.grids],
    "automatic": [studies.automatic, studies.dependent],
    "loop": [studies.loops],
    "memory": [studies.memory],
    "start": [studies.start_targets, studies.start_times],
    "threads": [studies.thread_scaling],
}

# The users' tables, which hold no targets and no P. Each fills the docs' block of its own name.
IN_DOCS = {
    beside_peers.peers,
    beside_peers.headline,
    beside_peers.call_times,
    by_design.design_times,
    scaling.exact_methods,
    scaling.time_against_n,
    columns.column_times,
    features.feature_times,
    features.cubes_and_plots,
    chunks.dask_times,
    studies.start_times,
    studies.thread_scaling,
}

_LEGEND = """\
P is the time of KernSmooth's local linear fit to a million shuffled uniform rows, read back at
every row. It is measured in turns with the calls that are given in P."""


def show(measure, *arguments):
    """Print a table under its caption, and return it."""
    print(f"\n{inspect.getdoc(measure)}\n", flush=True)
    print(block := measure(*arguments), flush=True)
    return block


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--print-only", action="store_true", help="leave the docs as they are")
    other = parser.add_argument_group("another wide table, which is only printed")
    other.add_argument("-k", metavar="TEXT", help="the workloads with this text in their names")
    other.add_argument("--sizes", nargs="+", type=lambda n: int(float(n)), metavar="N")
    other.add_argument("--designs", nargs="+", choices=ALL_DESIGNS)
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    options.is_custom = bool(options.k or options.sizes or options.designs)
    if options.is_custom and options.sections not in ([], ["wide"]):
        parser.error("-k, --sizes and --designs are for the wide table alone")
    options.names = [name for name in WORKLOADS if (options.k or "") in name]
    if not options.names:
        parser.error(f"no workload has {options.k!r} in its name")
    return options


def main():
    options, machine = parse_arguments(), pages.machine()
    ignore_grid_warnings()
    print(machine)
    if options.is_custom:
        sizes, designs = options.sizes or SIZES, options.designs or USUAL_DESIGNS
        show(beside_peers.wide, options.names, sizes, designs)
        return
    print(f"\n{_LEGEND}")
    blocks = {}
    for section in options.sections or SECTIONS:
        for measure in SECTIONS[section]:
            block = show(measure)
            if measure in IN_DOCS:
                blocks[measure.__name__] = block
    if options.print_only or not blocks:
        return
    if len(blocks) < len(IN_DOCS) and not pages.are_from(machine):
        print("\nThe docs are from another machine or other versions. To replace them, run:")
        print(*(name for name, measures in SECTIONS.items() if IN_DOCS.intersection(measures)))
        return
    pages.write({"machine": machine, **blocks})


if __name__ == "__main__":
    main()
