"""A schema registry in memory, with the calls of Confluent's API that the tests need.

With a certificate and its key as arguments, it speaks TLS and demands the login `ada:s3cr:t@`.
It prints its port, and then each request. `POST /fail/N` has the next N requests answer 503.
"""

import base64
import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit

LOGIN = "Basic " + base64.b64encode(b"ada:s3cr:t@").decode()
schemas: list[Any] = []
subjects: dict[str, list[int]] = {}
failures: list[int] = []


def version_of(subject: str, number: int) -> object:
    own = subjects[subject][number - 1]
    return {"subject": subject, "version": number, "id": own, **schemas[own - 1]}


def answer(method: str, path: list[str], body: object) -> tuple[int, object]:
    match [method, *path]:
        case "POST", "fail", count:
            failures[:] = range(int(count))
            return 200, {}
        case _ if failures:
            failures.pop()
            return 503, {"error_code": 50302, "message": "Not ready"}
        case "GET", "schemas", "ids", "666":
            return 200, {"schema": " " * 9_000_000}
        case "GET", "schemas", "ids", number if 0 < int(number) <= len(schemas):
            return 200, schemas[int(number) - 1]
        case "GET", "schemas", "ids", _:
            return 404, {"error_code": 40403, "message": "Schema not found"}
        case "POST", "subjects", "frozen-value", "versions":
            return 409, {"error_code": 409, "message": "Schema being registered is incompatible"}
        case "POST", "subjects", subject, "versions":
            if body not in schemas:
                schemas.append(body)
            own = schemas.index(body) + 1
            if own not in subjects.setdefault(subject, []):
                subjects[subject].append(own)
            return 200, {"id": own}
        case _, "subjects", subject, *_ if subject not in subjects:
            return 404, {"error_code": 40401, "message": f"Subject '{subject}' not found."}
        case "POST", "subjects", subject:
            known = [schemas[own - 1] for own in subjects[subject]]
            if body not in known:
                return 404, {"error_code": 40403, "message": "Schema not found"}
            return 200, version_of(subject, known.index(body) + 1)
        case "GET", "subjects", subject, "versions", "latest":
            return 200, version_of(subject, len(subjects[subject]))
        case "GET", "subjects", subject, "versions", number:
            return 200, version_of(subject, int(number))
    return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        path = [unquote(part) for part in urlsplit(self.path).path.split("/")[1:]]
        print(self.command, self.path, flush=True)
        reply: object
        if sys.argv[1:] and self.headers["Authorization"] != LOGIN:
            status, reply = 401, {"error_code": 401, "message": "Unauthorized"}
        else:
            status, reply = answer(self.command, path, body)
        text = json.dumps(reply).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_POST = do_GET


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if sys.argv[1:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*sys.argv[1:])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
