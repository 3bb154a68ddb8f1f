"""The connector workloads. Each sets its inputs up, and yields one trial after another."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import connector_tools as tools
from connector_tools import pipeline

CHECKPOINT_MS = "1000"
PARTITIONS = 4
# A run on this share of the records pays for starting and warming up, as the full one does.
WARM_UP_SHARE = 6

COLUMNS = "id bigint, customer text, item text, count bigint, price bigint, time bigint"

TO_PARQUET = """
import sys, pyarrow.csv, pyarrow.parquet
pyarrow.parquet.write_table(pyarrow.csv.read_csv(sys.stdin.buffer), sys.argv[1])
"""
FROM_PARQUET = """
import sys, pyarrow.csv, pyarrow.parquet
options = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
pyarrow.csv.write_csv(pyarrow.parquet.read_table(sys.argv[1]), sys.stdout.buffer, options)
"""


@dataclass(frozen=True)
class Setup:
    records: int
    runs: int
    parallelism: int
    scratch: Path

    def hurtig(self, *words: str | int | Path) -> list[str]:
        return [tools.hurtig(), "run", str(self.parallelism), *map(str, words)]


@dataclass(frozen=True)
class Trial:
    program: str
    records: int
    command: list[str]
    # A count and a checksum, from a plain loop.
    expected: str
    # Prints the output, with a client of its own. Without one, the program prints its tally.
    read_back: list[str] | None = None


def printing(form: str, records: int) -> list[str]:
    return [tools.hurtig(), "print", form, str(records)]


def digest(command: list[str]) -> str:
    return pipeline(command, [tools.hurtig(), "digest"])


def kafka_copy(setup: Setup) -> Iterator[Trial]:
    sizes = {"short": setup.records // WARM_UP_SHARE, "full": setup.records}
    turns = [
        (size, program, f"{size}-{program}-{run}")
        for run in range(setup.runs)
        for size in sizes
        for program in ("flink", "hurtig")
    ]
    commands = {
        "flink": [*tools.flink(), str(setup.parallelism)],
        "hurtig": setup.hurtig("kafka-copy"),
    }
    topics = [*sizes, *(topic for _, _, topic in turns)]
    with tools.server("kafka", *(f"--topic={name}:{PARTITIONS}" for name in topics)) as broker:
        kcat = [tools.client("kcat"), "-q", "-b", broker]
        for size, records in sizes.items():
            pipeline(printing("json", records), [*kcat, "-P", "-t", size])
        expected = {size: digest(printing("totals", records)) for size, records in sizes.items()}
        for size, program, topic in turns:
            command = [*commands[program], broker, size, topic, CHECKPOINT_MS]
            committed = ["-Xisolation.level=read_committed", "-Xfetch.queue.backoff.ms=10"]
            read_back = [*kcat, *committed, "-C", "-e", "-t", topic, "-f", r"%k %s\n"]
            yield Trial(program, sizes[size], command, expected[size], read_back)


def postgres_append(setup: Setup) -> Iterator[Trial]:
    csv = setup.scratch / "orders.csv"
    pipeline(printing("csv", setup.records), into=csv)
    expected = digest(["cat", str(csv)])
    with tools.server("postgres") as database:
        psql = [tools.client("psql"), "--no-psqlrc", "--quiet", "--dbname", database]
        commands = {
            "psql": [*psql, "-c", rf"\copy orders from '{csv}' csv header"],
            "hurtig": setup.hurtig("postgres-append", csv, database, "orders"),
        }
        for program, command in [*commands.items()] * setup.runs:
            pipeline([*psql, "-c", f"create table orders ({COLUMNS})", "-c", "checkpoint"])
            read_back = [*psql, "-c", r"\copy orders to stdout csv header"]
            yield Trial(program, setup.records, command, expected, read_back)
            pipeline([*psql, "-c", "drop table orders"])


def parquet_write(setup: Setup) -> Iterator[Trial]:
    folder = setup.scratch / "out"
    command = setup.hurtig("parquet-write", setup.records, folder)
    expected = digest(printing("csv", setup.records))
    for _ in range(setup.runs):
        read_back = [tools.client("python"), "-c", FROM_PARQUET, str(folder)]
        yield Trial("hurtig", setup.records, command, expected, read_back)
        shutil.rmtree(folder, ignore_errors=True)


def parquet_sum(setup: Setup) -> Iterator[Trial]:
    file = setup.scratch / "orders.parquet"
    pipeline(printing("csv", setup.records), [tools.client("python"), "-c", TO_PARQUET, str(file)])
    expected = pipeline(printing("sums", setup.records))
    trial = Trial("hurtig", setup.records, setup.hurtig("parquet-sum", file), expected)
    yield from [trial] * setup.runs


def async_io(setup: Setup, delay_ms: int) -> Iterator[Trial]:
    command = setup.hurtig("async", setup.records, delay_ms)
    expected = pipeline(printing("doubles", setup.records))
    yield from [Trial("hurtig", setup.records, command, expected)] * setup.runs


@dataclass(frozen=True)
class ConnectorCase:
    trials: Callable[[Setup], Iterator[Trial]]
    records: int
    runs: int = 3


CASES = {
    "kafka-copy": ConnectorCase(kafka_copy, 12_000_000, runs=1),
    "postgres-append": ConnectorCase(postgres_append, 4_000_000),
    "parquet-write": ConnectorCase(parquet_write, 10_000_000),
    "parquet-sum": ConnectorCase(parquet_sum, 20_000_000),
    "async-instant": ConnectorCase(lambda setup: async_io(setup, 0), 10_000_000),
    "async-10ms": ConnectorCase(lambda setup: async_io(setup, 10), 40_000),
}
