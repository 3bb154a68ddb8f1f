"""Confluent's wire format by way of fastavro and kcat, for the script that follows this one.

The arguments are the registry's address, and the command for kcat.
"""

import io
import json
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import fastavro  # type: ignore[import-not-found]

registry, *kcat = sys.argv[1:]
named: dict[str, object] = {}


def call(path: str, body: object = None) -> Any:
    headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
    text = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(registry + path, text, headers)
    return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))


def record(name: str, /, **fields: object) -> object:
    def as_field(own: object) -> dict[str, object]:
        return own if isinstance(own, dict) and "default" in own else {"type": own}

    listed = [{"name": key, **as_field(own)} for key, own in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def logical(base: str, name: str, /, **more: object) -> object:
    return {"type": base, "logicalType": name, **more}


def register(subject: str, schema: object, **more: object) -> Callable[[object], bytes]:
    """Returns a function from a value, or from its bytes, to a message."""
    body = {"schema": json.dumps(schema), **more}
    head: bytes = b"\0" + call(f"/subjects/{quote(subject, '')}/versions", body)["id"].to_bytes(4)
    parsed = fastavro.parse_schema(schema, named if "references" in more else {})

    def message(value: object) -> bytes:
        out = io.BytesIO()
        if isinstance(value, bytes):
            return head + value
        fastavro.schemaless_writer(out, parsed, value)
        return head + out.getvalue()

    return message


def produce(topic: str, messages: list[bytes]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(number)) for number in range(len(messages))]
        for file, message in zip(files, messages, strict=True):
            file.write_bytes(message)
        subprocess.run([*kcat, "-P", "-t", topic, "-p", "0", *files], check=True)


def consume(topic: str, part: str = "%S %s") -> Iterator[object]:
    output = subprocess.check_output([*kcat, "-C", "-e", "-t", topic, "-f", part])
    while output:
        length, output = output.split(b" ", 1)
        message, output = io.BytesIO(output[: int(length)]), output[int(length) :]
        assert message.read(1) == b"\0"
        schema = json.loads(call(f"/schemas/ids/{int.from_bytes(message.read(4))}")["schema"])
        yield fastavro.schemaless_reader(message, fastavro.parse_schema(schema))
        assert not message.read()
