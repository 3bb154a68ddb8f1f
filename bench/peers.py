"""Builds hurtig in the project's target folder, and the peers and text inputs in a cache folder."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path

from cases import Case
from nexmark_cases import EVENTS_PER_SECOND, NEXMARK_CASES

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("BENCH_CACHE") or Path(tempfile.gettempdir(), "hurtig-bench")).resolve()
USUAL_PEERS = ["loop", "renoir", "flink", "flink-dataset"]
# They are offered every case, and say which they lack.
PLAIN_PEERS = ["plain", "plain-mimalloc", "plain+text-keys", "plain-mimalloc+text-keys"]
PEERS = [*USUAL_PEERS, "flink-built-in", *PLAIN_PEERS]
NEXMARK_WRITER = HERE.parent / "crates/hurtig-bench/src/bin/hurtig-nexmark/generate.rs"

FLINK_VERSION = "2.3.0"
FLINK_JARS = [f"flink-{name}-{FLINK_VERSION}.jar" for name in ("dist", "connector-files", "csv")]
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

JVM_OPENS = [f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.lang", "java.util")]
JVM_STARTUP = ["-XX:+UseSerialGC", "-Xms64m", "-XX:MetaspaceSize=256m", "-XX:TieredStopAtLevel=1"]
JVM_THROUGHPUT = [
    "-XX:+UseParallelGC",
    "-Xms4g",
    "-Xmx4g",
    "-XX:MetaspaceSize=256m",
    "-XX:+UseTransparentHugePages",
]
# A small young generation is kinder to the CPU caches, unless much state lives just long enough
# to be promoted out of it.
SHORT_LIVED_STATE = {"timeout", "session", "interval-join"}


def command(peer: str, case: Case) -> list[str]:
    """The words that start a peer, which is built first if need be."""
    if peer in PLAIN_PEERS:
        program, *variant = peer.split("+")
        return [hurtig(f"hurtig-{program}", "--features=tools"), *variant]
    if not peer.startswith("flink"):
        return [rust_program(peer)]
    young = "-Xmn2g" if case.workload in SHORT_LIVED_STATE else "-Xmn256m"
    tuning = JVM_STARTUP if case.is_startup else [*JVM_THROUGHPUT, young]
    if peer == "flink-dataset":
        return ["java", *JVM_OPENS, *tuning, "-cp", maven_job(peer), "bench.DataSetMain"]
    if peer == "flink-built-in":
        tuning.append("-Dbench.built-in=true")
    jar = flink_job()
    return java(jar, *tuning, f"-XX:SharedArchiveFile={jar.with_suffix('.jsa')}")


def rust_program(name: str) -> str:
    return str(rust_programs() / name)


def text_input(case: Case, records: int, seed: int) -> Path:
    """The input folder of a case. Inputs are large, so only the latest one is kept."""
    is_nexmark = case in NEXMARK_CASES
    parent = CACHE / "inputs" / ("nexmark" if is_nexmark else case.workload)
    if is_nexmark:
        folder = parent / f"{records}-{EVENTS_PER_SECOND}-{fingerprint([NEXMARK_WRITER])}"
    else:
        folder = parent / f"{records}-{seed}-{fingerprint(sorted(HERE.glob('*/src/**/*.rs')))}"
    if not folder.exists():
        shutil.rmtree(parent, ignore_errors=True)
        draft = parent / "draft"
        if is_nexmark:
            build(hurtig("hurtig-nexmark"), "gen", draft, str(records), str(EVENTS_PER_SECOND))
        else:
            size = ["--records", str(records), "--seed", str(seed)]
            build(rust_program("loop"), "gen", case.workload, *size, "--input", draft)
        draft.rename(folder)
    warm(folder)
    return folder


def warm(folder: Path) -> None:
    """Reads the files once, so that the first program to run does not pay for loading them."""
    block = bytearray(1 << 20)
    for path in folder.iterdir():
        with path.open("rb", buffering=0) as file:
            while file.readinto(block):
                pass


@cache
def rust_programs() -> Path:
    return cargo_build(HERE, "peers", CACHE / "target")


@cache
def hurtig(program: str = "hurtig-bench", *options: str) -> str:
    only = ("--bin", program, *options)
    return str(cargo_build(HERE.parent, "hurtig-bench", HERE.parent / "target", *only) / program)


def example(name: str) -> str:
    programs = cargo_build(HERE.parent, "hurtig", HERE.parent / "target", "--example", name)
    return str(programs / "examples" / name)


def cargo_build(workspace: Path, package: str, default_target: Path, *options: str) -> Path:
    """Builds a package for release, and returns the folder with its programs."""
    target = Path(os.environ.get("CARGO_TARGET_DIR") or default_target).resolve()
    places = [f"--manifest-path={workspace / 'Cargo.toml'}", f"--target-dir={target}", *options]
    build("cargo", "build", "--release", "--locked", "--quiet", "--package", package, *places)
    return target / "release"


@cache
def flink_job() -> Path:
    """Compiles the job into a jar, with a class-data archive beside it for a faster start."""
    sources = sorted((HERE / "flink").rglob("*.java"))
    folder = CACHE / "flink" / fingerprint([*sources, Path(__file__)], flink_class_path())
    jar = folder / "job.jar"
    archive = jar.with_suffix(".jsa")
    if not archive.exists():
        shutil.rmtree(folder.parent, ignore_errors=True)
        build("javac", "-proc:none", "-cp", flink_class_path(), "-d", folder / "classes", *sources)
        build("jar", "--create", "--file", jar, "-C", folder / "classes", ".")
        build(*java(jar, *JVM_STARTUP, f"-XX:ArchiveClassesAtExit={archive}"), "startup")
    return jar


@cache
def maven_job(name: str, *more_jars: str) -> str:
    """Compiles the job in a folder with the jars that its POM lists, and gives its class path."""
    pom, own, shared = (
        HERE / name / "pom.xml",
        sorted(HERE.glob(f"{name}/*/*.java")),
        HERE / "flink",
    )
    folder = CACHE / name / fingerprint([pom, *own, *sorted(shared.rglob("*.java"))])
    path = os.pathsep.join([str(folder), *more_jars, str(folder / "*")])
    if not (folder / "bench" / own[0].with_suffix(".class").name).exists():
        shutil.rmtree(folder.parent, ignore_errors=True)
        folder.mkdir(parents=True)
        copy = shutil.copy(pom, folder)
        build("mvn", "--batch-mode", "--file", copy, COPY_JARS, f"-DoutputDirectory={folder}")
        build("javac", "-proc:none", "-cp", path, "-sourcepath", shared, "-d", folder, *own)
    return path


@cache
def flink_class_path() -> str:
    downloads, given = CACHE / "downloads", os.environ.get("FLINK_LIB")
    jars = [Path(given or downloads / "pyflink" / "lib", name).resolve() for name in FLINK_JARS]
    if not given and not all(jar.exists() for jar in jars):
        build(
            sys.executable,
            "-m",
            "pip",
            "wheel",
            "--no-deps",
            "--wheel-dir",
            downloads,
            f"apache-flink-libraries=={FLINK_VERSION}",
        )
        with zipfile.ZipFile(next(downloads.glob(f"*-{FLINK_VERSION}-*.whl"))) as wheel:
            wheel.extractall(downloads, [jar.relative_to(downloads).as_posix() for jar in jars])
    return os.pathsep.join(map(str, jars))


def java(jar: Path, *options: str) -> list[str]:
    return [
        "java",
        *JVM_OPENS,
        *options,
        "-cp",
        f"{jar}{os.pathsep}{flink_class_path()}",
        "bench.Main",
    ]


def fingerprint(files: list[Path], extra: str = "") -> str:
    contents = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(contents + extra.encode()).hexdigest()[:12]


def build(*words: str | Path) -> None:
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, words))}\n{done.stdout}")
