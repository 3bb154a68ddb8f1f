#!/usr/bin/env python3
"""Measures the latency of temp-jump at half of Flink's peak rate, with checkpoints each second."""

import argparse
import shlex
import sys
import tempfile
from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from statistics import median

import peers
from cases import CASES, CHECKPOINTS, Case
from compare import Failure, measure
from report import Run

QUANTILES = {"p50": 0.5, "p99": 0.99, "p99.9": 0.999}
# The sources give up so many seconds after their last record was due.
PATIENCE = 0.5
TEMP_JUMP = next(case for case in CASES if case.name == "temp-jump")
FLINK_SETTINGS = {
    "flink": [],
    "flink, buffer timeout 0": ["execution.buffer-timeout.interval=0ms"],
    "flink, buffer timeout 1 ms": ["execution.buffer-timeout.interval=1ms"],
    "flink, 32 KiB buffers": ["taskmanager.memory.segment-size=32kb"],
}


@dataclass(frozen=True)
class Trial:
    run: Run
    milliseconds: dict[str, float]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, help="records a second; default: half of Flink's peak")
    parser.add_argument("--warm-up", type=float, default=6, help="seconds; default: %(default)s")
    parser.add_argument("--seconds", type=float, default=6, help="after it; default: %(default)s")
    parser.add_argument("--runs", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--parallelism", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--subject", metavar="COMMAND", help="another build of hurtig-latency")
    parser.add_argument("--no-flink", action="store_true", help="run hurtig alone; needs --rate")
    options = parser.parse_args()
    if options.no_flink and options.rate is None:
        parser.error("--no-flink needs --rate")
    if min(options.seconds, options.runs) <= 0 or (options.rate is not None and options.rate <= 0):
        parser.error("--rate, --seconds and --runs must be above zero")
    return options


def flink(settings: list[str]) -> list[str]:
    java, *words = peers.command("flink", TEMP_JUMP)
    return [java, *(f"-Dbench.set.{setting}" for setting in settings), *words]


def run(case: Case, program: str, command: list[str], options: argparse.Namespace) -> Run:
    sizes = ["--records", str(case.records), "--parallelism", str(options.parallelism)]
    done = measure(case, program, [*command, case.name, *sizes, *CHECKPOINTS, *case.options])
    if done is None:
        raise Failure(f"{program} does not support {case.name}")
    return done


def half_of_peak(options: argparse.Namespace) -> int:
    seconds = min(run(TEMP_JUMP, "flink", flink([]), options).seconds for _ in range(options.runs))
    peak = TEMP_JUMP.records / seconds
    print(f"Flink's peak is {peak / 1e6:.2f} M records/s.", flush=True)
    return round(peak / 2)


def trial(program: str, command: list[str], rate: int, options: argparse.Namespace) -> Trial | None:
    """The result is None if the program cannot keep up."""
    seconds = options.warm_up + options.seconds
    with tempfile.NamedTemporaryFile() as histogram:
        pace = ("--rate", str(rate), "--warm-up", str(round(rate * options.warm_up)))
        case = Case(
            "paced-temp-jump", round(rate * seconds), (*pace, "--histogram", histogram.name)
        )
        done = run(case, program, command, options)
        kept_up = done.seconds < seconds + PATIENCE
        result = Trial(done, percentiles(Path(histogram.name))) if kept_up else None
    print(program, result.milliseconds if result else "cannot keep up", file=sys.stderr)
    return result


def percentiles(histogram: Path) -> dict[str, float]:
    """In milliseconds, from lines of microseconds and a count."""
    buckets = sorted(tuple(map(int, line.split())) for line in histogram.read_text().splitlines())
    if not buckets:
        raise Failure("there is no output after the warm-up; raise --rate or --seconds")
    ranks = list(accumulate(count for _, count in buckets))
    return {
        name: buckets[bisect_left(ranks, quantile * ranks[-1])][0] / 1000
        for name, quantile in QUANTILES.items()
    }


def middle(trials: list[Trial], quantile: str) -> float:
    return median(own.milliseconds[quantile] for own in trials)


def report(trials: dict[str, list[Trial]], runs: int) -> None:
    """The medians of the runs in which a program kept up."""
    print(f"\n| program | {' | '.join(f'{name} ms' for name in QUANTILES)} | CPU s | kept up |")
    print("| --- |" + " ---: |" * (len(QUANTILES) + 2))
    for program, own in trials.items():
        figures = ["-"] * (len(QUANTILES) + 1)
        if own:
            figures = [f"{middle(own, name):.2f}" for name in QUANTILES]
            figures.append(f"{median(one.run.cpu_seconds for one in own):.1f}")
        kept_up = f"in {len(own)} of {runs} runs" if own else "cannot keep up"
        print(f"| {program} | {' | '.join(figures)} | {kept_up} |")
    p99 = {program: middle(own, "p99") for program, own in trials.items() if own}
    if (subject := p99.pop("hurtig", None)) and p99:
        best = min(p99, key=p99.__getitem__)
        print(f"\nFlink's best p99 ({best}) is {p99[best] / subject:.1f} times hurtig's.")


def main() -> int:
    options = parse_options()
    commands = {name: flink(own) for name, own in FLINK_SETTINGS.items() if not options.no_flink}
    commands["hurtig"] = shlex.split(options.subject or "") or [peers.hurtig("hurtig-latency")]
    rate = options.rate or half_of_peak(options)
    print(
        f"Offering {rate:,} records/s for {options.seconds:g} s, "
        f"after a warm-up of {options.warm_up:g} s.",
        flush=True,
    )
    trials: dict[str, list[Trial]] = {program: [] for program in commands}
    for _ in range(options.runs):
        for program, command in commands.items():
            if result := trial(program, command, rate, options):
                trials[program].append(result)
    report(trials, options.runs)
    answers = {(one.run.outputs, one.run.checksum) for own in trials.values() for one in own}
    if len(answers) > 1:
        raise Failure(f"the results differ: {sorted(answers)}")
    if answers:
        print("All checksums agree.")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(str(failure))
