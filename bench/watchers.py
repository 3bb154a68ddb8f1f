"""What watches a job's monitor: a browser, and Prometheus or a plain client in its place."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

from cluster import free_address

PATIENCE = 60
CHROMIUM = [
    *("--headless", "--window-size=1400,900", "--remote-debugging-pipe", "--no-first-run"),
    *("--disable-gpu", "--disable-quic", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--no-proxy-server"),
]
# The browser takes commands on descriptor 3 and answers on 4.
ON_STANDARD_STREAMS = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
COUNT_POLLS = """
    globalThis.polls = 0;
    new PerformanceObserver((list) => {
        const isPoll = (own) => own.name.includes("/hurtig/status") && own.responseStatus === 200;
        polls += list.getEntries().filter(isPoll).length;
    }).observe({ type: "resource" });
"""


@dataclass(frozen=True)
class Watcher:
    # How often the job has answered it so far.
    answers: Callable[[], int]
    # Lets it run, or holds it, so that it takes no CPU time from a run without the monitor.
    let_run: Callable[[bool], None]


def get(url: str) -> bytes:
    with build_opener(ProxyHandler({})).open(url, timeout=PATIENCE) as answer:
        return bytes(answer.read())


def await_that(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(OSError):
            if holds():
                return
        time.sleep(0.1)
    sys.exit(f"waited {PATIENCE} s in vain for {what}")


@contextmanager
def started(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a command in a process group of its own, and kills that in the end."""
    with subprocess.Popen(command, process_group=0, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def switch(process: subprocess.Popen[bytes]) -> Callable[[bool], None]:
    return lambda runs: os.killpg(process.pid, signal.SIGCONT if runs else signal.SIGSTOP)


@contextmanager
def browser(address: str, scratch: Path) -> Iterator[Watcher]:
    """Opens the page of a running job. It stays open, and finds each later job by itself."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    command = [program or sys.exit("there is no `chromium` on the PATH"), *CHROMIUM]
    command += [f"--user-data-dir={scratch / 'chromium'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with started(ON_STANDARD_STREAMS + command, **pipes) as process:
        session: dict[str, str] = {}

        def call(method: str, **params: object) -> Any:
            assert process.stdin and process.stdout
            request = {"id": 1, "method": method, "params": params, **session}
            process.stdin.write(json.dumps(request).encode() + b"\0")
            process.stdin.flush()
            while True:
                text = bytearray()
                while (byte := process.stdout.read(1)) != b"\0":
                    text += byte or sys.exit("the browser has ended")
                if "id" in (message := json.loads(text)):
                    return message["result"] if "result" in message else sys.exit(str(message))

        def polls() -> int:
            return int(call("Runtime.evaluate", expression="polls")["result"].get("value", 0))

        tab = call("Target.createTarget", url="about:blank")
        session.update(call("Target.attachToTarget", flatten=True, **tab))
        call("Page.enable")
        call("Page.addScriptToEvaluateOnNewDocument", source=COUNT_POLLS)
        call("Page.navigate", url=f"http://{address}/")
        yield Watcher(polls, switch(process))


@contextmanager
def prometheus(program: str, address: str, scratch: Path) -> Iterator[Watcher]:
    own, settings = free_address(), scratch / "prometheus.yml"
    job = {"job_name": "hurtig", "static_configs": [{"targets": [address]}]}
    settings.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    command = [program, f"--config.file={settings}", f"--web.listen-address={own}"]

    def scrapes() -> int:
        answer = json.loads(
            get(f"http://{own}/api/v1/query?query={quote('sum_over_time(up[1d])')}")
        )
        return sum(int(series["value"][1]) for series in answer["data"]["result"])

    with started([*command, "--log.level=error"], cwd=scratch) as process:
        yield Watcher(scrapes, switch(process))


@contextmanager
def plain_scraper(address: str) -> Iterator[Watcher]:
    runs, ended = threading.Event(), threading.Event()
    scrapes = 0

    def scrape() -> None:
        nonlocal scrapes
        while not ended.wait(1 - time.monotonic() % 1):
            if runs.is_set():
                with suppress(OSError, HTTPException):
                    get(f"http://{address}/metrics")
                    scrapes += 1

    runs.set()
    threading.Thread(target=scrape).start()
    try:
        yield Watcher(lambda: scrapes, lambda on: runs.set() if on else runs.clear())
    finally:
        ended.set()
