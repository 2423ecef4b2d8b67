"""The command line: `python -m fastsmooth compile`."""

import argparse
import sys

from fastsmooth._engine.runtime import compile_all


def main() -> None:
    parser = argparse.ArgumentParser("python -m fastsmooth")
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser("compile", help="compile every method into the cache, on all cores")
    parser.parse_args()
    if not compile_all():
        sys.exit("the cache could not be written; set NUMBA_CACHE_DIR to a folder that can be")


if __name__ == "__main__":
    main()
