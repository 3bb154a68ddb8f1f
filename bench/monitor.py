#!/usr/bin/env python3
"""Measures what a watched monitor costs a job, and how soon it finds a key under full load."""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from statistics import geometric_mean, median, quantiles
from typing import Any

import watchers
from cases import CASES, CHECKPOINTS, Case
from cluster import free_address
from compare import arguments, measure, subject_command
from connector_tools import client
from report import Run
from watchers import Watcher, await_that, get

# Each takes about four seconds on two cores.
RECORDS = {
    "temp-jump": 560_000_000,
    "temp-jump-wide": 200_000_000,
    "keyed-sum": 120_000_000,
    "rewards": 76_000_000,
    "filter-count": 160_000_000,
    "timeout": 116_000_000,
    "tumble": 310_000_000,
    "slide": 200_000_000,
    "session": 52_000_000,
    "interval-join": 48_000_000,
    "co-join": 290_000_000,
}
USUAL = ["temp-jump", "keyed-sum", "tumble", "session"]
ENDLESS = str(10**15)
WIDE_KEYS = 5_000_000
PAUSE = 0.02


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["loss", "look-ups"])
    parser.add_argument("cases", nargs="*", help=f"for loss, any of {', '.join(RECORDS)}")
    parser.add_argument("--runs", type=int, default=5, help="default: %(default)s")
    parser.add_argument(
        "--scale", type=float, default=1.0, help="multiplies the records, or the keys to wait for"
    )
    parser.add_argument("--look-ups", type=int, default=500, help="default: %(default)s")
    parser.add_argument("--no-browser", action="store_true", help="only scrape")
    parser.add_argument(
        "--scraper", metavar="PROGRAM", help="a Prometheus, or 'plain'; default: install one"
    )
    parser.add_argument("--subject", metavar="COMMAND", help="another build of hurtig-bench")
    parser.add_argument("--parallelism", type=int, default=2, help="default: %(default)s")
    parser.set_defaults(seed=1)
    options = parser.parse_intermixed_args()
    if unknown := set(options.cases) - set(RECORDS):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    return options


def served_at(address: str) -> list[str]:
    return ["--web-port", address.partition(":")[2]]


def status(address: str) -> Any:
    return json.loads(get(f"http://{address}/hurtig/status"))


@contextmanager
def endless_job(words: list[str], address: str, scratch: Path) -> Iterator[None]:
    command = [*words, "--records", ENDLESS, *served_at(address)]
    environment = {**os.environ, "TMPDIR": str(scratch)}
    with watchers.started(command, env=environment, stdout=subprocess.DEVNULL):
        await_that(shlex.join(command), lambda: get(f"http://{address}/ready") is not None)
        yield


def loss(options: argparse.Namespace, scratch: Path) -> None:
    address, job = free_address(), subject_command(options)
    scraper = options.scraper or client("prometheus")
    names = options.cases or USUAL
    cases = [replace(case, records=RECORDS[case.name]) for case in CASES if case.name in names]
    with ExitStack() as stack:
        # The start of the watchers is no part of the cost, so they start on a job of their own.
        with endless_job([*job, "temp-jump"], address, scratch):
            watching = {
                "scrapes": stack.enter_context(
                    watchers.plain_scraper(address)
                    if scraper == "plain"
                    else watchers.prometheus(scraper, address, scratch)
                )
            }
            if not options.no_browser:
                watching["page polls"] = stack.enter_context(watchers.browser(address, scratch))
            await_that("the watchers", lambda: all(own.answers() > 2 for own in watching.values()))
        header = ["case", "seconds off", "on", "loss", "job's CPU s off", "on", "more CPU"]
        header += [f"fewest {name}" for name in watching]
        print(f"| {' | '.join(header)} |\n| --- {'| ---: ' * (len(header) - 1)}|")
        ratios = [case_loss(case, options, address, list(watching.values())) for case in cases]
    seconds, cpu = map(geometric_mean, zip(*ratios, strict=True))
    print(f"\nGeometric means: {1 - 1 / seconds:.1%} lost (target: under 3%), {cpu - 1:+.1%} CPU.")


def case_loss(
    case: Case, options: argparse.Namespace, address: str, watching: list[Watcher]
) -> tuple[float, float]:
    """Prints a row, and gives the time and the CPU time with the monitor over those without."""
    command = subject_command(options) + arguments(case, options)
    runs: dict[bool, list[Run]] = {False: [], True: []}
    answers = []
    for turn in range(options.runs):
        # Neither kind of run always comes first.
        for is_on in (turn % 2 == 0, turn % 2 == 1):
            for watcher in watching:
                watcher.let_run(is_on)
            before = [watcher.answers() for watcher in watching if is_on]
            run = measure(case, "hurtig", command + served_at(address) * is_on)
            runs[is_on].append(run or sys.exit(f"{case.name} is not supported"))
            if is_on:
                answers.append([own.answers() - n for own, n in zip(watching, before, strict=True)])
    if len({run.checksum for own in runs.values() for run in own}) > 1:
        sys.exit(f"{case.name}: the results differ")
    off, on = (median(run.seconds for run in own) for own in runs.values())
    cpu_off, cpu_on = (median(run.cpu_seconds for run in own) for own in runs.values())
    cells = [case.name, f"{off:.2f}", f"{on:.2f}", f"{1 - off / on:.1%}"]
    cells += [f"{cpu_off:.2f}", f"{cpu_on:.2f}", f"{cpu_on / cpu_off - 1:+.1%}"]
    cells += [str(min(own)) for own in zip(*answers, strict=True)]
    print(f"| {' | '.join(cells)} |", flush=True)
    return on / off, cpu_on / cpu_off


def keyed_operator(address: str) -> Any:
    operators = (own for stage in status(address)["stages"] for own in stage["operators"])
    return next(own for own in operators if own["is_keyed"])


def keys_held(address: str) -> int:
    return sum(own["keys_in_memory"] for own in keyed_operator(address)["instances"])


def look_ups(options: argparse.Namespace, scratch: Path, more: tuple[str, ...]) -> None:
    """Prints a row for random keys of `temp-jump-wide`, asked for one after another."""
    address, chance = free_address(), random.Random(options.seed)
    job = [*subject_command(options), "temp-jump-wide", "--parallelism", str(options.parallelism)]
    with endless_job([*job, *more], address, scratch), closing(HTTPConnection(address)) as server:
        await_that("the keys", lambda: keys_held(address) >= 0.999 * WIDE_KEYS * options.scale)
        route = f"/hurtig/operators/{keyed_operator(address)['id']}/key"
        checkpoints = -status(address)["checkpoints"]["completed"]
        times, found = [], 0
        for _ in range(options.look_ups):
            time.sleep(chance.uniform(0, 2 * PAUSE))
            start = time.perf_counter()
            server.request("GET", f"{route}?key={chance.randrange(WIDE_KEYS)}")
            answer = json.load(server.getresponse())
            times.append((time.perf_counter() - start) * 1000)
            found += bool(answer["states"] if "states" in answer else sys.exit(str(answer)))
        checkpoints += status(address)["checkpoints"]["completed"]
        rate = sum(own["records_in"]["per_second"] for own in keyed_operator(address)["instances"])
        cells = [f"{checkpoints}", f"{keys_held(address):,}", f"{rate / 1e6:.1f}"]
    percentiles = quantiles(times, n=100, method="inclusive")
    cells += [f"{found} of {len(times)}"]
    cells += [f"{own:.1f}" for own in (percentiles[49], percentiles[98], max(times))]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    options = parse_options()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if options.what == "loss":
            loss(options, Path(scratch))
            return
        print("| checkpoints | keys | M records/s | found | p50 ms | p99 ms | max ms |")
        print("| ---: " * 7 + "|")
        for more in ((), CHECKPOINTS):
            look_ups(options, Path(scratch), more)
        print("\nThe target is 50 ms.")


if __name__ == "__main__":
    main()
