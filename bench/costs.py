#!/usr/bin/env python3
"""Lists what each operator, kind of state, source and sink costs for a record."""

import argparse
import gzip
import json
import math
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatch
from pathlib import Path

import peers
from cases import DISK, PROCESSES
from compare import Failure

GRAIN = 6_400
FEW_KEYS = 1_000
FEATURES = {
    "even": (),
    "skew": (),
    "disk": DISK,
    "checkpoints": ("--checkpoint-ms", "20"),
    "processes": PROCESSES,
}
# A small run says nothing here: its state fits the budget, or start-up is most of it.
ONLY_LARGE = {"disk", "processes"}
CSV_HEADER = b"key,value\n"


@dataclass(frozen=True)
class Usage:
    records: int
    keys: int
    process_seconds: float
    cpu_seconds: float
    peak_rss_bytes: int
    checkpoints: int | None = None
    timed_out: bool = False


@dataclass
class Cost:
    """A case in one variant. Its figures are CPU nanoseconds for a record, without start-up."""

    case: str
    variant: str
    small: float | None = None
    large: float | None = None
    runs: list[Usage] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="names, or patterns such as 'session-*'")
    parser.add_argument("--variants", default="*", help="names or patterns, with commas between")
    parser.add_argument("--list", action="store_true", help="print the cases and their variants")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the record counts")
    parser.add_argument("--runs", type=int, default=1, help="the cheapest counts; default: 1")
    parser.add_argument("--timeout", type=float, default=4, help="seconds; default: %(default)s")
    parser.add_argument("--growth", type=float, default=2, help="flags this ratio; default: 2")
    parser.add_argument("--memory-mb", type=int, default=4, help="on disk; default: %(default)s")
    parser.add_argument("--parallelism", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--subject", metavar="COMMAND", help="another build of hurtig-costs")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures there")
    options = parser.parse_args()
    options.program = program(options.subject)
    return options


def program(subject: str | None) -> list[str]:
    return shlex.split(subject) if subject else [peers.hurtig("hurtig-costs", "--features=tools")]


def chosen(options: argparse.Namespace) -> Iterator[tuple[str, int, str]]:
    """Each case that the filters match, with the records of its small run and a variant."""
    rows = [line.split() for line in output_of([*options.program, "list"]).splitlines()]
    if unknown := [own for own in options.cases if not any(fnmatch(r[0], own) for r in rows)]:
        sys.exit(f"no case matches {', '.join(unknown)}; see --list")
    for case, records, *variants in rows:
        if any(fnmatch(case, pattern) for pattern in options.cases or ["*"]):
            for variant in variants:
                if any(fnmatch(variant, pattern) for pattern in options.variants.split(",")):
                    yield case, max(1, round(int(records) * options.scale / GRAIN)) * GRAIN, variant


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise Failure(f"{shlex.join(command)}\n{done.stderr[-2000:]}")
    return done.stdout


def written_lines(output: Path) -> int:
    count = 0
    for path in [output, *output.rglob("[!._]*")]:
        if path.is_file():
            text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            count += text.count(b"\n") - text.startswith(CSV_HEADER)
    return count


def run(options: argparse.Namespace, case: str, variant: str, records: int, keys: int) -> Usage:
    """Runs a job once, and checks the number of its outputs."""
    features = variant.split("+")
    with tempfile.TemporaryDirectory(prefix="hurtig-costs-") as name:
        words = [str(keys), "skew" if "skew" in features else "even", case, "--input", name]
        words += ["--records", str(records), "--parallelism", str(options.parallelism)]
        words += [word for feature in features for word in FEATURES[feature]]
        words += ["--memory-mb", str(options.memory_mb)] if "disk" in features else []
        expected = int(output_of([*options.program, "prepare", *words]).splitlines()[-1])
        command = [*options.program, "run", *words]
        limit = [peers.rust_program("measure"), "timeout", "--signal=KILL", str(options.timeout)]
        printed, start = Path(name, "printed"), time.monotonic()
        with printed.open("wb") as file:
            places = {**os.environ, "TMPDIR": name}
            done = subprocess.run(limit + command, stdout=file, stderr=subprocess.PIPE, env=places)
        if done.returncode != 0 and time.monotonic() - start >= options.timeout:
            return Usage(records, keys, options.timeout, math.inf, 0, timed_out=True)
        if done.returncode != 0:
            raise Failure(f"{shlex.join(command)}\n{done.stderr[-2000:].decode(errors='replace')}")
        text = printed.read_bytes()
        result, usage = map(json.loads, text[-1000:].splitlines()[-2:])
        outputs = result["outputs"] + text.count(b"\n") - 2 + written_lines(Path(name, "output"))
        if outputs != expected:
            raise Failure(f"{shlex.join(command)}\n{outputs} outputs, not {expected}")
        return Usage(records, keys, **usage, checkpoints=result.get("checkpoints"))


def start_up(options: argparse.Namespace, variant: str) -> float:
    """The CPU seconds of a job that does next to nothing."""
    return min(run(options, "generate", variant, GRAIN, 1).cpu_seconds for _ in range(3))


def measure(options: argparse.Namespace, cost: Cost, records: int, idle: float) -> None:
    def nanoseconds(records: int, keys: int) -> float:
        runs = (run(options, cost.case, cost.variant, records, keys) for _ in range(options.runs))
        cost.runs.append(min(runs, key=lambda usage: usage.cpu_seconds))
        return max(cost.runs[-1].cpu_seconds - idle, 0) / records * 1e9

    few = min(FEW_KEYS, records // 10)
    if cost.variant not in ONLY_LARGE:
        cost.small = nanoseconds(records, few)
    # With skew only the records grow, so that no growth is due to cache misses on more keys.
    keys = few if "skew" in cost.variant else records
    cost.large = math.inf if cost.small == math.inf else nanoseconds(10 * records, keys)


def flag(costs: list[Cost], limit: float) -> None:
    large = {(cost.case, cost.variant): cost.large for cost in costs}
    for cost in costs:
        if cost.large == math.inf:
            cost.flags.append("timed out")
        elif cost.large:
            even = cost.variant.replace("skew+", "").replace("skew", "even")
            before = {"size": cost.small, "skew": large.get((cost.case, even))}
            ratios = {why: cost.large / own for why, own in before.items() if own}
            cost.flags += [f"{why} x{ratio:.1f}" for why, ratio in ratios.items() if ratio > limit]


def table(costs: list[Cost]) -> str:
    def figure(value: float | None) -> str:
        return f"{value:.1f}" if value is not None and value != math.inf else "-"

    rows = [["case", "variant", "small ns", "large ns", "seconds", "peak MiB", "grows with"]]
    rows.append(["---", "---", *["---:"] * 4, "---"])
    for cost in sorted(costs, key=lambda cost: -(cost.large or 0)):
        last = cost.runs[-1]
        usage = [f"{last.process_seconds:.2f}", figure(last.peak_rss_bytes / 2**20 or None)]
        figures = [figure(cost.small), figure(cost.large), *usage]
        rows.append([cost.case, cost.variant, *figures, ", ".join(cost.flags)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust if rule.endswith(":") else str.ljust for rule in rows[1]]
    cells = (zip(pads, row, widths, strict=True) for row in rows)
    return "\n".join(f"| {' | '.join(pad(c, n) for pad, c, n in row)} |" for row in cells)


def main() -> int:
    options = parse_options()
    work = list(chosen(options))
    if options.list:
        print("\n".join(f"{case} {variant} {records}" for case, records, variant in work))
        return 0
    idle = {variant: start_up(options, variant) for variant in {own for _, _, own in work}}
    costs: list[Cost] = []
    problems: list[str] = []
    for case, records, variant in work:
        cost = Cost(case, variant)
        try:
            measure(options, cost, records, idle[variant])
            costs.append(cost)
            print(case, variant, f"{cost.large:.1f} ns", file=sys.stderr)
        except Failure as failure:
            problems.append(f"{case}, {variant}: {failure}")
    flag(costs, options.growth)
    print(table(costs), end="\n\n")
    print("\n".join(problems) or "Every run that ended had the right number of outputs.")
    if options.json:
        # JSON has no infinity, so the figures of a run that timed out are null.
        rows = json.loads(json.dumps(list(map(asdict, costs))), parse_constant=lambda _: None)
        document = {"scale": options.scale, "cores": os.cpu_count(), "problems": problems}
        options.json.write_text(json.dumps({**document, "costs": rows}, indent=1))
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
