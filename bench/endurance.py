#!/usr/bin/env python3
"""Runs a job with ever new keys on both backends, and fails if what it holds grows."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import fmean

from compare import Failure
from costs import program

# As in the job: a block of keys has so many records for each.
KEYS, TURNS = 1_000, 8
BLOCK = KEYS * TURNS
BRANCHES = [b"timers", b"ttl", b"sessions", b"join"]

MIB = 2**20
# A figure may grow by this share, and by its own slack besides.
TOLERANCE = 0.05
SLACK = {"memory MiB": 2.0, "disk MiB": 1.0, "open files": 2.0, "threads": 0.5}
# The least seconds that the job has to catch up and end.
PATIENCE = 30

Sample = dict[str, float]


class Branch:
    """Checks that each key has one line, with the sum of its records' indices."""

    def __init__(self) -> None:
        self.complete = 0
        self.ahead: set[int] = set()

    def add(self, key: int, total: int) -> bool:
        first = key // KEYS * BLOCK + key % KEYS
        is_new = key >= self.complete and key not in self.ahead
        self.ahead.add(key)
        while self.complete in self.ahead:
            self.ahead.remove(self.complete)
            self.complete += 1
        return is_new and total == TURNS * first + BLOCK * (TURNS - 1) // 2


class Job:
    """The job on one backend, with all its files in one folder."""

    def __init__(self, options: argparse.Namespace, backend: str, folder: Path) -> None:
        self.backend, self.folder, self.output = backend, folder, folder / "output"
        self.branches = {name: Branch() for name in BRANCHES}
        self.samples: list[Sample] = []
        settings = {
            "parallelism.default": options.parallelism,
            "state.backend.type": backend,
            "taskmanager.memory.managed.size": f"{options.memory_mb}mb",
            "execution.checkpointing.dir": folder / "state",
            "execution.checkpointing.interval": f"{options.checkpoint_ms}ms",
            "restart-strategy.type": "none",
        }
        command = [*options.program, "endure", str(options.records), str(options.rate)]
        command += [str(self.output), *(f"{key}={value}" for key, value in settings.items())]
        places = {**os.environ, "TMPDIR": str(folder)}
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, env=places)

    def consume(self) -> None:
        """Checks and deletes the committed output."""
        for path in self.output.glob("part-*"):
            for line in path.read_bytes().splitlines():
                name, key, total = line.split()
                if not self.branches[name].add(int(key), int(total)):
                    raise Failure(f"{self.backend}: a wrong or repeated line: {line.decode()}")
            path.unlink()
        if self.process.poll():
            raise Failure(f"{self.backend}: exit status {self.process.returncode}")

    def sample(self) -> None:
        process = Path("/proc", str(self.process.pid))
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        if "VmRSS" not in status:
            return
        opened = list((process / "fd").iterdir())
        named = [Path(top, name) for top, _, names in os.walk(self.folder) for name in names]
        # Files may have several names, or be open and have none.
        blocks: dict[int, int] = {}
        for path in [*opened, *(path for path in named if not path.match("output/part-*"))]:
            with suppress(FileNotFoundError):
                if path.resolve().is_relative_to(self.folder):
                    stat = path.stat()
                    blocks[stat.st_ino] = stat.st_blocks
        memory, disk = int(status["VmRSS"].split()[0]) / 1024, sum(blocks.values()) * 512 / MIB
        figures = [memory, disk, len(opened), int(status["Threads"])]
        self.samples.append(dict(zip(SLACK, figures, strict=True)))

    def finish(self, keys: int) -> str:
        checkpoints = int(self.process.communicate()[0])
        for name, branch in self.branches.items():
            if branch.complete != keys or branch.ahead:
                lines = branch.complete + len(branch.ahead)
                raise Failure(f"{self.backend}: {name.decode()} has {lines} lines for {keys} keys")
        return f"{self.backend}: {checkpoints:,} checkpoints, and the right lines for {keys:,} keys"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="default: %(default)s")
    parser.add_argument("--rate", type=int, default=100_000, help="default: %(default)s a second")
    parser.add_argument("--backends", default="memory,disk", help="default: %(default)s")
    parser.add_argument("--checkpoint-ms", type=int, default=500, help="default: %(default)s")
    parser.add_argument("--memory-mb", type=int, default=64, help="on disk; default: %(default)s")
    parser.add_argument("--parallelism", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--subject", metavar="COMMAND", help="another build of hurtig-costs")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample there")
    options = parser.parse_args()
    if options.minutes < 1:
        parser.error("give at least a minute")
    options.program = program(options.subject)
    options.records = math.ceil(options.minutes * 60 * options.rate / BLOCK) * BLOCK
    return options


def watch(jobs: list[Job], options: argparse.Namespace) -> None:
    """Samples the jobs while they have input, and then waits for them to end."""
    seconds = options.records / options.rate
    end = time.monotonic() + seconds
    while running := [job for job in jobs if job.process.poll() is None]:
        if time.monotonic() > end + max(PATIENCE, seconds / 20):
            done = min(branch.complete for branch in running[0].branches.values())
            share = f"{done / (options.records // TURNS):.0%} of the keys"
            raise Failure(f"{running[0].backend}: not done in time, at {share}; lower --rate")
        for job in running:
            job.consume()
            if time.monotonic() < end - 1:
                job.sample()
        # A second exactly would always meet a checkpoint at the same stage.
        time.sleep(0.93)
    for job in jobs:
        job.consume()


def report(jobs: list[Job]) -> bool:
    """Compares the last third with the third after the warm-up, and says whether all is flat."""
    print("| backend | figure | after warm-up | last third | highest | |")
    print("| --- | --- | ---: | ---: | ---: | --- |")
    is_flat = True
    for job in jobs:
        for figure, slack in SLACK.items():
            values = [sample[figure] for sample in job.samples]
            sixth = len(values) // 6
            early, late = fmean(values[sixth : 3 * sixth]), fmean(values[4 * sixth :])
            grows = late > early * (1 + TOLERANCE) + slack
            is_flat &= not grows
            figures = " | ".join(f"{value:.1f}" for value in (early, late, max(values)))
            print(f"| {job.backend} | {figure} | {figures} | {'grows' if grows else 'flat'} |")
    return is_flat


def main() -> int:
    options = parse_options()
    jobs: list[Job] = []
    with ExitStack() as stack:
        for backend in options.backends.split(","):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hurtig-endurance-"))
            jobs.append(Job(options, backend, Path(folder).resolve()))
            stack.enter_context(jobs[-1].process)
            stack.callback(jobs[-1].process.kill)
        try:
            watch(jobs, options)
            print("\n".join(job.finish(options.records // TURNS) for job in jobs), end="\n\n")
        except Failure as failure:
            print(failure, file=sys.stderr)
            return 1
        finally:
            if options.json:
                options.json.write_text(json.dumps({job.backend: job.samples for job in jobs}))
    return 0 if report(jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
