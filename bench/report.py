"""Measured runs, and the Markdown that sums them up."""

from dataclasses import dataclass
from statistics import geometric_mean, median

from cases import Case


@dataclass(frozen=True)
class Run:
    case: str
    program: str
    records: int
    outputs: int
    checksum: str
    seconds: float
    process_seconds: float
    cpu_seconds: float
    peak_rss_bytes: int
    checkpoints: int | None


def table(cases: list[Case], runs: list[Run], subject: str) -> str:
    """Medians for each case and program. A ratio above 1 means that the subject is faster."""
    header = ["case", "program", "M records/s", "seconds", "process s", "CPU s", "peak RSS MiB"]
    counted = any(run.checkpoints is not None for run in runs)
    if counted:
        header.append("checkpoints")
    if any(run.program == subject for run in runs):
        header.append(f"{subject} / program")
    rows = [header, ["---", "---"] + ["---:"] * (len(header) - 2)]
    for case in cases:
        speeds = ratios(case, runs, subject)
        for program, own in by_program(case, runs).items():
            ratio = f"{speeds[program]:.2f}" if program in speeds else "-"
            count = [fewest_checkpoints(own)] if counted else []
            rows.append([case.name, program, *figures(case, own), *count, ratio][: len(header)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def means(cases: list[Case], runs: list[Run], subject: str) -> str:
    """Each peer's geometric mean ratio. Start-up is left out, since its ratio would dominate."""
    speeds: dict[str, list[float]] = {}
    for case in cases:
        if not case.is_startup:
            for peer, ratio in ratios(case, runs, subject).items():
                speeds.setdefault(peer, []).append(ratio)
    return "\n".join(
        f"- {subject} / {peer}: geometric mean {geometric_mean(own):.2f} (cases: {len(own)})"
        for peer, own in speeds.items()
    )


def by_program(case: Case, runs: list[Run]) -> dict[str, list[Run]]:
    programs: dict[str, list[Run]] = {}
    for run in runs:
        if run.case == case.name:
            programs.setdefault(run.program, []).append(run)
    return programs


def figures(case: Case, runs: list[Run]) -> list[str]:
    seconds = judged_seconds(case, runs)
    steady = [f"{runs[0].records / seconds / 1e6:.2f}", f"{seconds:.3f}"]
    return [
        *(["-", "-"] if case.is_startup else steady),
        f"{median(run.process_seconds for run in runs):.3f}",
        f"{median(run.cpu_seconds for run in runs):.2f}",
        f"{median(run.peak_rss_bytes for run in runs) / 2**20:.1f}",
    ]


def fewest_checkpoints(runs: list[Run]) -> str:
    return str(min((run.checkpoints for run in runs if run.checkpoints is not None), default="-"))


def ratios(case: Case, runs: list[Run], subject: str) -> dict[str, float]:
    """How many times as fast as each peer the subject is, where both have a result."""
    seconds = {name: judged_seconds(case, own) for name, own in by_program(case, runs).items()}
    own = seconds.pop(subject, None)
    return {} if own is None else {peer: time / own for peer, time in seconds.items()}


def judged_seconds(case: Case, runs: list[Run]) -> float:
    times = (run.process_seconds if case.is_startup else run.seconds for run in runs)
    return max(median(times), 1e-6)
