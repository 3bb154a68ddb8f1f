#!/usr/bin/env python3
"""Measures an empty superstep, and the peak memory of grouping ten times the memory budget."""

import argparse
import sys
from statistics import median

from cases import Case
from compare import measure, subject_command
from report import Run

MIB = 2**20
SUPERSTEP_TARGET = 200e-6
RECORD_BYTES = 32
# The workloads, and the records that give one output.
GROUPINGS = {"spilled-groups": 16, "spilled-reduce": 1}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["supersteps", "memory"])
    parser.add_argument("--runs", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--supersteps", type=int, default=10_000, help="default: %(default)s")
    parser.add_argument("--memory-mb", type=int, default=64, help="default: %(default)s")
    parser.add_argument("--subject", metavar="COMMAND", help="another build of hurtig-bench")
    parser.add_argument("--parallelism", type=int, default=2, help="default: %(default)s")
    return parser.parse_args()


def runs(options: argparse.Namespace, case: Case, outputs: int) -> list[Run]:
    command = [*subject_command(options), case.name, "--records", str(case.records), *case.options]
    command += ["--parallelism", str(options.parallelism)]
    done = [measure(case, "hurtig", command) for _ in range(options.runs)]
    right = [run for run in done if run and run.outputs == outputs]
    return right if right == done else sys.exit(f"{case.name}: not {outputs} outputs in {done}")


def supersteps(options: argparse.Namespace) -> None:
    """A job of one superstep is taken off, since it is mostly start-up."""
    for workload in ("empty-bulk", "empty-delta"):
        for processes in ("1", "2"):
            cases = (
                Case(workload, steps, ("--processes", processes))
                for steps in (1, 1 + options.supersteps)
            )
            one, many = (median(run.seconds for run in runs(options, own, 1)) for own in cases)
            each = (many - one) / options.supersteps
            print(
                f"{workload}, processes {processes}: {each * 1e6:.0f} µs a superstep "
                f"(target: under {SUPERSTEP_TARGET * 1e6:.0f})",
                flush=True,
            )


def memory(options: argparse.Namespace) -> None:
    budget = options.memory_mb
    records = 10 * budget * MIB // RECORD_BYTES
    for workload, group in GROUPINGS.items():
        done = runs(
            options, Case(workload, records, ("--memory-mb", str(budget))), records // group
        )
        print(
            f"{workload}, {10 * budget} MiB of records: "
            f"a peak of {max(run.peak_rss_bytes for run in done) / MIB:.0f} MiB "
            f"(target: at most {1.3 * budget + 50:.0f}), "
            f"in {median(run.seconds for run in done):.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    chosen = parse_options()
    (supersteps if chosen.what == "supersteps" else memory)(chosen)
