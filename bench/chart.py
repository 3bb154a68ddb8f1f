#!/usr/bin/env python3
"""Draws the ratios in the `--json` files of compare.py as an SVG chart, on standard output."""

import argparse
import json
from html import escape
from math import log10
from pathlib import Path

from cases import Case
from report import Run, ratios

PEERS = {"flink": ("Flink", "#d9730d"), "renoir": ("Renoir", "#2f7fd1")}
TICKS = (1, 2, 5, 10, 20, 50, 100)
WIDTH, AXIS, DECADE = 760, 250, 215
TOP, BAR, GAP = 52, 11, 7
INK = "#777f89"


def position(ratio: float) -> float:
    return round(AXIS + DECADE * log10(ratio), 1)


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = INK) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def bar(y: float, ratio: float, colour: str) -> list[str]:
    """A bar starts at 1, and so points left where hurtig is behind."""
    start, end = sorted((AXIS, position(ratio)))
    size = f'width="{end - start:.1f}" height="{BAR - 1}"'
    label = f"{ratio:.0f}" if ratio >= 100 else f"{ratio:.1f}"
    shape = f'<rect x="{start}" y="{y}" {size} fill="{colour}"/>'
    return [shape, text(end + 4, y + BAR - 2, label, colour=colour)]


def chart(groups: list[list[Run]]) -> str:
    parts, y = [], TOP
    for runs in groups:
        for name in dict.fromkeys(run.case for run in runs):
            speeds = ratios(Case(name, 0), runs, "hurtig")
            shown = [peer for peer in PEERS if peer in speeds]
            parts.append(text(AXIS - 10, y + len(shown) * BAR / 2 + 3, name, "end"))
            for peer in shown:
                parts += bar(y, speeds[peer], PEERS[peer][1])
                y += BAR
            y += GAP
        y += 2 * GAP
    head = [text(AXIS - 10, 16, "Times as fast as", "end")]
    for index, (name, colour) in enumerate(PEERS.values()):
        head.append(text(AXIS + 70 * index, 16, f"■ {name}", colour=colour))
    for tick in TICKS:
        line = f"M{position(tick)} {TOP - 8}V{y - 2 * GAP}"
        head.append(f'<path d="{line}" stroke="{INK}" opacity="{1 if tick == 1 else 0.25}"/>')
        head.append(text(position(tick), TOP - 14, str(tick), "middle"))
    size = f'width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}"'
    style = 'font-family="sans-serif" font-size="11"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([start, *head, *parts, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    documents = [json.loads(file.read_text()) for file in parser.parse_args().files]
    print(chart([[Run(**run) for run in document["runs"]] for document in documents]))


if __name__ == "__main__":
    main()
