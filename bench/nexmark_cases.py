"""The Nexmark queries of nexmark.md. All read the same events."""

from cases import CHECKPOINTS, Case

EVENTS = 14_000_000
EVENTS_PER_SECOND = 10_000

NEXMARK_CASES = [
    Case(f"q{number}", EVENTS, CHECKPOINTS, reads_text=True, peers=("flink",))
    for number in (*range(1, 9), 11, 12)
]
