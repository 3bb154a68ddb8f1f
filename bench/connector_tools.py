"""The programs and servers that the connector benchmarks need, each built or installed once."""

import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import peers

ROOT = peers.HERE.parent
XTASK = ["cargo", "run", "--quiet", f"--manifest-path={ROOT / 'Cargo.toml'}", "-p", "xtask", "--"]

# With 192 MiB, full collections are frequent. Doubling this heap saves about 6% of the CPU time.
JVM_HEAP = ["-Xms256m", "-Xmx256m", "-Xmn160m", "-XX:SurvivorRatio=3"]
JVM_KAFKA = ["-XX:+UseSerialGC", *JVM_HEAP, "-XX:MetaspaceSize=256m"]


@cache
def hurtig() -> str:
    options = ["--features", "connectors", "--bin", "hurtig-connectors"]
    return str(peers.cargo_build(ROOT, "hurtig-bench", ROOT / "target", *options) / options[-1])


@cache
def flink() -> list[str]:
    """The words that start the Kafka job on Flink."""
    path = peers.maven_job("flink-kafka", peers.flink_class_path())
    return ["java", *peers.JVM_OPENS, *JVM_KAFKA, "-cp", path, "bench.KafkaCopy"]


@cache
def client(name: str) -> str:
    """Where kcat, psql or a Python with pyarrow is."""
    return pipeline([*XTASK, "which", name])


@contextmanager
def server(*words: str) -> Iterator[str]:
    """Runs a server on loopback, and gives its address. Closing its input stops it."""
    command = [*XTASK, "serve", *words]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield process.stdout.readline().decode().strip() or sys.exit(f"{words[0]} did not start")


def pipeline(*commands: list[str], into: Path | None = None) -> str:
    """Feeds each command's output to the next. Returns the last one's, or writes it to a file."""
    script = " | ".join(map(shlex.join, commands))
    if into:
        script += f" > {shlex.quote(str(into))}"
    done = subprocess.run(["bash", "-o", "pipefail", "-c", script], stdout=subprocess.PIPE)
    if done.returncode != 0:
        sys.exit(f"exit status {done.returncode}: {script}")
    return done.stdout.decode().strip()
