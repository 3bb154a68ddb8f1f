#!/usr/bin/env python3
"""Runs the connector workloads on real servers, reads their output back and prints a table."""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

import peers
from connector_cases import CASES, Setup, Trial, digest


@dataclass(frozen=True)
class Usage:
    process_seconds: float
    cpu_seconds: float
    peak_rss_bytes: float


@dataclass(frozen=True, order=True)
class Row:
    case: str
    records: int
    program: str


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--runs", type=int, help="default: 1 for kafka-copy, else 3")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the record counts")
    parser.add_argument("--parallelism", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every run there")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    return options


def measure(trial: Trial) -> Usage | str:
    """Runs a program once and checks its output. Returns what it used, or what went wrong."""
    command = [peers.rust_program("measure"), *trial.command]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        return f"exit status {done.returncode}: {shlex.join(trial.command)}\n{done.stderr[-2000:]}"
    *printed, usage = done.stdout.splitlines()
    actual = digest(trial.read_back) if trial.read_back else "".join(printed)
    if actual != trial.expected:
        return f"the output's count and checksum are {actual}, not {trial.expected}"
    return Usage(**json.loads(usage))


def middle(runs: list[Usage]) -> Usage:
    return Usage(
        median(run.process_seconds for run in runs),
        median(run.cpu_seconds for run in runs),
        median(run.peak_rss_bytes for run in runs),
    )


def table(medians: dict[Row, Usage]) -> str:
    header = "case, program, records, seconds, records/s, CPU s, records/CPU s, peak RSS MiB"
    lines = [header.split(", "), ["---"] * 2 + ["---:"] * 6]
    for row, usage in medians.items():
        cells = [row.case, row.program, f"{row.records:,}"]
        for seconds in (usage.process_seconds, usage.cpu_seconds):
            cells += [f"{seconds:.2f}", f"{row.records / seconds:,.0f}"]
        lines.append([*cells, f"{usage.peak_rss_bytes / 2**20:.1f}"])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def comparisons(medians: dict[Row, Usage]) -> list[str]:
    def sizes(case: str, program: str) -> list[Usage]:
        return [
            medians[row] for row in sorted(medians) if (row.case, row.program) == (case, program)
        ]

    lines = []
    match sizes("kafka-copy", "hurtig"), sizes("kafka-copy", "flink"):
        case [short, full], [flink_short, flink]:
            extra = max(full.cpu_seconds - short.cpu_seconds, 1e-6)
            warm = (flink.cpu_seconds - flink_short.cpu_seconds) / extra
            lines.append(
                f"- kafka-copy, hurtig / flink: {flink.cpu_seconds / full.cpu_seconds:.2f} times"
                f" the records per CPU second, {warm:.2f} without start-up and warm-up,"
                f" in {full.peak_rss_bytes / flink.peak_rss_bytes:.2f} of the memory"
            )
    match sizes("postgres-append", "hurtig"), sizes("postgres-append", "psql"):
        case [own], [psql]:
            rate = psql.process_seconds / own.process_seconds
            lines.append(f"- postgres-append, hurtig / psql: {rate:.2f} of the records per second")
    return lines


def main() -> int:
    options = parse_options()
    runs: dict[Row, list[Usage]] = {}
    problems = []
    for name in options.cases or CASES:
        case = CASES[name]
        records = max(int(case.records * options.scale), 100)
        with tempfile.TemporaryDirectory() as scratch:
            setup = Setup(records, options.runs or case.runs, options.parallelism, Path(scratch))
            for trial in case.trials(setup):
                outcome = measure(trial)
                print(name, trial.program, outcome, file=sys.stderr)
                if isinstance(outcome, str):
                    problems.append(f"{name} on {trial.program}: {outcome}")
                else:
                    runs.setdefault(Row(name, trial.records, trial.program), []).append(outcome)

    medians = {row: middle(own) for row, own in runs.items()}
    print(table(medians), end="\n\n")
    print("\n".join(comparisons(medians) + (problems or ["Every output is as expected."])))
    if options.json:
        every = [{**asdict(row), **asdict(run)} for row, own in runs.items() for run in own]
        options.json.write_text(json.dumps({"problems": problems, "runs": every}, indent=1))
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
