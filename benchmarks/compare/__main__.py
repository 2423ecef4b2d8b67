"""Measure fastsmooth beside its peers, print the tables, and write them into the docs.

With no section named, this runs them all, which takes about 45 minutes.
"""

import argparse

from benchmarks.compare import (
    beside_peers,
    chunks,
    columns,
    containers,
    pages,
    scaling,
    studies,
    uncertainty,
)
from benchmarks.designs import ALL_DESIGNS
from benchmarks.measure import ignore_grid_warnings
from benchmarks.workloads import SIZES, USUAL_DESIGNS, WORKLOADS

# Each function gives the Markdown for the block of its own name in the docs.
SECTIONS = {
    "wide": [beside_peers.wide],
    "main": [beside_peers.targets, beside_peers.headline],
    "scaling": [scaling.exact_methods, scaling.time_against_n],
    "worst": [studies.worst_cases],
    "others": [studies.worst_of_others],
    "columns": [columns.column_targets, columns.column_designs],
    "uncertainty": [uncertainty.uncertainty],
    "containers": [containers.containers],
    "dask": [chunks.beyond_memory],
    "grid": [studies.grids],
    "automatic": [studies.automatic],
    "loop": [studies.loops],
    "quality": [studies.quality],
    "memory": [studies.memory],
    "start": [studies.start_up],
    "threads": [studies.thread_scaling],
}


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
        print(beside_peers.wide(options.names, sizes, designs))
        return
    blocks = {}
    for section in options.sections or SECTIONS:
        for measure in SECTIONS[section]:
            blocks[measure.__name__] = block = measure()
            print(f"\n{block}", flush=True)
    if options.print_only:
        return
    if options.sections and not pages.are_from(machine):
        print(
            "\nThe docs are from another machine or other versions. Only a whole run replaces them."
        )
        return
    pages.write({"machine": machine, **blocks})


if __name__ == "__main__":
    main()
