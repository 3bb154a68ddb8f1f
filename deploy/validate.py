#!/usr/bin/env python3
"""Applies the manifests to a real API server, and checks the pods that its controllers make.

It needs etcd, kube-apiserver, kube-controller-manager, kubectl, openssl, promtool, and a
prometheus with Kubernetes' discovery, which Debian's lacks. All run on the loopback interface.
There is no node, so no container starts.
"""

import json
import os
import re
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from typing import Any

MANIFESTS = Path(__file__).resolve().parent / "kubernetes"
PROMETHEUS = MANIFESTS.with_name("prometheus")
SCRAPED_LABEL = "app.kubernetes.io/part-of=hurtig"
PATIENCE_SECONDS = 120


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def wait_until(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting until {what}")
        time.sleep(0.5)


def start_control_plane(folder: Path, stack: ExitStack) -> list[str]:
    """Returns the command for kubectl."""

    def start(*command: str) -> None:
        log = stack.enter_context((folder / f"{command[0]}.log").open("w"))
        process = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
        stack.callback(process.kill)

    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token = free_port(), secrets.token_hex()
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True, capture_output=True)
    server = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "own", "cluster": server}],
        "users": [{"name": "own", "user": {"token": token}}],
        "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
        "current-context": "own",
    }
    (folder / "config").write_text(json.dumps(config))
    kubectl = ["kubectl", f"--kubeconfig={folder / 'config'}", f"--cache-dir={folder / 'cache'}"]

    urls = [f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"]
    start("etcd", *urls, f"--listen-peer-urls={peer}")
    start(
        "kube-apiserver",
        f"--etcd-servers={etcd}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        "--cert-dir=certificates",
        "--token-auth-file=tokens",
        "--service-account-issuer=own",
        "--service-account-key-file=key",
        "--service-account-signing-key-file=key",
        "--service-cluster-ip-range=10.0.0.0/24",
    )
    ask = [*kubectl, "get", "namespace", "default"]
    wait_until(
        "the server answers", lambda: not subprocess.run(ask, capture_output=True).returncode
    )
    start(
        "kube-controller-manager",
        "--kubeconfig=config",
        "--secure-port=0",
        "--leader-elect=false",
        "--controllers=statefulset,job,serviceaccount",
    )
    return kubectl


def check_pod(pod: dict[str, Any], services: dict[str, Any]) -> None:
    """Its index must pick its own name from the hosts, and a service must give it that name."""
    spec, metadata = pod["spec"], pod["metadata"]
    container = spec["containers"][0]
    flags = dict(argument.split("=", 1) for argument in container["args"])
    variable = flags["--process-index"].strip("$()")
    source = next(own["valueFrom"] for own in container["env"] if own["name"] == variable)
    _, section, key, _ = re.split(r"metadata\.|\['|'\]", source["fieldRef"]["fieldPath"])
    index = int(metadata[section][key])
    service = services[spec["subdomain"]]
    address = f"{spec['hostname']}.{spec['subdomain']}:{service['ports'][0]['port']}"
    is_selected = service["selector"].items() <= metadata["labels"].items()
    if flags["--hosts"].split(",")[index] != address or not is_selected:
        raise SystemExit(f"{metadata['name']} would not be reached as process {index}")
    print(f"{metadata['name']} is process {index}, at {address}")


def check_monitor(pod: dict[str, Any], services: dict[str, Any], secret: dict[str, Any]) -> None:
    """Its probes must reach the monitor, and must not stop a job that is still starting."""
    container = pod["spec"]["containers"][0]
    flags = dict(argument.split("=", 1) for argument in container["args"])
    ports = {own["name"]: own["containerPort"] for own in container["ports"]}
    sources = {own["name"]: own["valueFrom"].get("secretKeyRef") for own in container["env"]}
    service = services[pod["spec"]["subdomain"]]
    routes = {"startupProbe": "/health", "livenessProbe": "/health", "readinessProbe": "/ready"}
    probes = {name: container[name]["httpGet"] for name in routes}
    label, value = SCRAPED_LABEL.split("=")
    checks = {
        "listen on its port `web`": flags["--web"] == f"0.0.0.0:{ports['web']}",
        "get a token": sources["HURTIG_WEB_TOKEN"]["key"] in secret["data"],
        "be found before it is ready": service.get("publishNotReadyAddresses"),
        "be probed on that port": all(own["port"] == "web" for own in probes.values()),
        "survive a slow restore": {name: own["path"] for name, own in probes.items()} == routes,
        "be scraped": pod["metadata"]["labels"].get(label) == value,
    }
    for what, holds in checks.items():
        if not holds:
            raise SystemExit(f"{pod['metadata']['name']} would not {what}")


def check_prometheus() -> None:
    config = PROMETHEUS / "prometheus.yaml"
    if SCRAPED_LABEL not in config.read_text():
        raise SystemExit(f"{config.name} does not select {SCRAPED_LABEL}")
    command = ["prometheus", f"--config.file={config}", "--web.listen-address=127.0.0.1:0"]
    # Without the variables that name a cluster, it finds nothing to scrape.
    env = {"PATH": os.environ["PATH"]}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.PIPE, text=True) as server,
    ):
        log = list(takewhile(lambda line: "Server is ready" not in line, server.stderr or []))
        server.terminate()
        if server.wait():
            raise SystemExit(f"Prometheus does not accept {config.name}: {log[-1]}")
    subprocess.run(["promtool", "test", "rules", PROMETHEUS / "alerts.test.yaml"], check=True)


def main() -> None:
    check_prometheus()
    with ExitStack() as stack:
        kubectl = start_control_plane(
            Path(stack.enter_context(tempfile.TemporaryDirectory())), stack
        )

        def get(kind: str) -> list[dict[str, Any]]:
            return list(
                json.loads(subprocess.check_output([*kubectl, "get", kind, "-ojson"]))["items"]
            )

        strictest = "pod-security.kubernetes.io/enforce=restricted"
        subprocess.run([*kubectl, "label", "namespace", "default", strictest], check=True)
        apply = ["apply", "--validate=strict", "--warnings-as-errors", f"--filename={MANIFESTS}"]
        subprocess.run([*kubectl, *apply], check=True)
        wait_until("there are six pods", lambda: len(get("pods")) == 6)
        services = {own["metadata"]["name"]: own["spec"] for own in get("services")}
        (secret,) = get("secrets")
        for pod in get("pods"):
            check_pod(pod, services)
            check_monitor(pod, services, secret)


if __name__ == "__main__":
    main()
