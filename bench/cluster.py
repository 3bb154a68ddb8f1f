#!/usr/bin/env python3
"""Measures what a cluster sends besides records, and how soon it resumes after a kill."""

import os
import re
import secrets
import socket
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

import peers
from cases import Case

INPUT = Case("keyed-sum", 80_000_000, reads_text=True)
# Processes, and the workers of each.
SHAPES = [(2, 1), (8, 1), (32, 1), (4, 8)]
FIGURES = ["control_messages", "control_bytes", "record_messages", "record_bytes"]
KILLS = 15


def traffic(job: list[str], processes: int, workers: int) -> list[float]:
    """Each of the figures for one round, summed over all processes."""
    shape = ["--processes", str(processes), "--parallelism", str(workers)]
    environment = {**os.environ, "RUST_LOG": "debug", "NO_COLOR": "1"}
    done = subprocess.run(
        job + shape, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True
    )
    totals: Counter[str] = Counter()
    for name, count in re.findall(r"(\w+)=(\d+)", done.stderr.decode()):
        totals[name] += int(count)
    return [totals[name] * processes / totals["rounds"] for name in FIGURES]


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def resumptions(job: list[str], scratch: Path) -> list[float]:
    """For each kill, the seconds from starting the process again to a new checkpoint."""
    state = scratch / "state"
    job = [*job, "--output", str(scratch / "out"), "--state-dir", str(state), "--parallelism", "1"]
    job += ["--hosts", ",".join(free_address() for _ in range(3))]
    job += ["-D", "execution.checkpointing.interval=20ms"]
    environment = {**os.environ, "HURTIG_CLUSTER_SECRET": secrets.token_hex(), "RUST_LOG": "error"}

    def start(index: int) -> subprocess.Popen[bytes]:
        return subprocess.Popen([*job, "--process-index", str(index)], env=environment)

    def latest() -> int:
        numbers = (int(path.name.partition("-")[2]) for path in state.glob("checkpoint-*"))
        return max(numbers, default=0)

    def await_checkpoint(after: int) -> None:
        while latest() <= after:
            if any(process.poll() is not None for process in processes):
                raise SystemExit("a process has ended")
            time.sleep(0.002)

    processes = [start(index) for index in range(3)]
    seconds = []
    try:
        await_checkpoint(0)
        for kill in range(KILLS):
            processes[kill % 3].kill()
            processes[kill % 3].wait()
            time.sleep(0.5)
            before, started = latest(), time.monotonic()
            processes[kill % 3] = start(kill % 3)
            await_checkpoint(before)
            seconds.append(time.monotonic() - started)
    finally:
        for process in processes:
            process.kill()
            process.wait()
    return seconds


def main() -> None:
    job = [peers.example("keyed_sum"), "--input", str(peers.text_input(INPUT, INPUT.records, 1))]
    print(f"| processes | workers | {' | '.join(FIGURES).replace('_', ' ')} |")
    print("| ---: " * (len(FIGURES) + 2) + "|")
    for processes, workers in SHAPES:
        figures = " | ".join(f"{own:,.0f}" for own in traffic(job, processes, workers))
        print(f"| {processes} | {processes * workers} | {figures} |", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        seconds = resumptions(job, Path(scratch))
    print(f"\nA new checkpoint after {median(seconds):.2f} s, at most {max(seconds):.2f} s.")


if __name__ == "__main__":
    main()
