#!/usr/bin/env python3
"""Runs benchmark cases on hurtig and its peers, checks that they agree and prints a table."""

import argparse
import json
import os
import shlex
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import peers
from cases import BATCH_CASES, CASES, HEADLINE_CASES, Case
from nexmark_cases import NEXMARK_CASES
from report import Run, means, table

UNSUPPORTED = 3


class Failure(Exception):
    """A program crashed or broke the contract."""


def parse_options() -> argparse.Namespace:
    names = [case.name for case in CASES + BATCH_CASES + NEXMARK_CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(names)}")
    parser.add_argument(
        "--batch", action="store_true", help="run the batch cases, not the streaming ones"
    )
    parser.add_argument("--headline", action="store_true", help="run the README's twelve cases")
    parser.add_argument("--nexmark", action="store_true", help="run the Nexmark queries")
    parser.add_argument(
        "--peers",
        default=",".join(peers.USUAL_PEERS),
        help="default: %(default)s; the README has flink-built-in and the plain ones",
    )
    parser.add_argument(
        "--subject", metavar="COMMAND", help="run this instead of hurtig; '' for none"
    )
    parser.add_argument("--runs", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the record counts")
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    parser.add_argument("--parallelism", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every run there")
    options = parser.parse_args()
    options.peers = [peer for peer in options.peers.split(",") if peer]
    options.subject_name = "hurtig" if options.subject is None else "subject"
    if unknown := (set(options.cases) - set(names)) | (set(options.peers) - set(peers.PEERS)):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    return options


def subject_command(options: argparse.Namespace, case: Case | None = None) -> list[str]:
    program = "hurtig-nexmark" if case in NEXMARK_CASES else "hurtig-bench"
    return [peers.hurtig(program)] if options.subject is None else shlex.split(options.subject)


def arguments(case: Case, options: argparse.Namespace) -> list[str]:
    records = case.scaled_records(options.scale)
    words = [case.workload, "--records", str(records), "--parallelism", str(options.parallelism)]
    words += ["--seed", str(options.seed), *case.options]
    if case.reads_text:
        words += ["--input", str(peers.text_input(case, records, options.seed))]
    return words


def measure(case: Case, program: str, command: list[str]) -> Run | None:
    """Runs a program once. The result is None if it does not support the case."""
    done = subprocess.run([peers.rust_program("measure"), *command], capture_output=True, text=True)
    if done.returncode == UNSUPPORTED:
        return None
    if done.returncode != 0:
        raise Failure(
            f"exit status {done.returncode}: {shlex.join(command)}\n{done.stderr[-2000:]}"
        )
    try:
        result, usage = map(json.loads, done.stdout.splitlines()[-2:])
        fields = {key: result[key] for key in ("records", "outputs", "checksum", "seconds")}
    except (ValueError, KeyError, TypeError) as error:
        raise Failure(f"no result line: {shlex.join(command)}\n{done.stdout[-2000:]}") from error
    return Run(case.name, program, **fields, **usage, checkpoints=result.get("checkpoints"))


def run_case(case: Case, options: argparse.Namespace) -> tuple[list[Run], list[str]]:
    """Runs the programs in turns, so that a slow spell hits them alike. Also lists any problems."""
    offered = [*case.peers, *peers.PLAIN_PEERS]
    commands = {peer: peers.command(peer, case) for peer in options.peers if peer in offered}
    if subject := subject_command(options, case):
        commands[options.subject_name] = subject
    words = arguments(case, options)
    runs: list[Run] = []
    problems: list[str] = []
    for _ in range(options.runs):
        for program, command in list(commands.items()):
            try:
                run = measure(case, program, command + words)
            except Failure as failure:
                problems.append(f"{case.name} on {program}: {failure}")
                run = None
            print(
                case.name, program, f"{run.seconds:.3f} s" if run else "no result", file=sys.stderr
            )
            if run:
                runs.append(run)
            else:
                del commands[program]
    if len({(run.records, run.outputs, run.checksum) for run in runs}) > 1:
        answers = {f"\n  {r.program}: {r.records} in, {r.outputs} out, {r.checksum}" for r in runs}
        problems.append(f"{case.name}: the results differ{''.join(sorted(answers))}")
    return runs, problems


def main() -> int:
    options = parse_options()
    named = [case for case in CASES + BATCH_CASES + NEXMARK_CASES if case.name in options.cases]
    groups = {"headline": HEADLINE_CASES, "batch": BATCH_CASES, "nexmark": NEXMARK_CASES}
    flagged = [case for flag, group in groups.items() if getattr(options, flag) for case in group]
    cases = named or flagged or CASES
    results = [run_case(case, options) for case in cases]
    runs = [run for case_runs, _ in results for run in case_runs]
    problems = [problem for _, case_problems in results for problem in case_problems]

    subject = options.subject_name
    print(table(cases, runs, subject), end="\n\n")
    if summary := means(cases, runs, subject):
        print(summary, end="\n\n")
    print("\n".join(problems) or "All checksums agree.")
    answered = {run.case for run in runs if run.program == subject}
    missing = [case.name for case in cases if case.name not in answered]
    if missing and subject_command(options):
        print(f"No result from {subject} for: {', '.join(missing)}.")
    if options.json:
        setup = {key: getattr(options, key) for key in ("scale", "seed", "parallelism")}
        document = {**setup, "cores": os.cpu_count(), "problems": problems}
        options.json.write_text(json.dumps({**document, "runs": list(map(asdict, runs))}, indent=1))
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
