"""An HTTP server with JSON routes, a log, and /metrics."""

import json
import logging
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, Counter, Histogram, generate_latest

REQUESTS = Counter("http_requests", "Requests that were answered.", ["route", "status"])
DURATION = Histogram("http_request_duration_seconds", "Time to answer.", ["route"], buckets=(0.01, 0.05, 0.25, 1, 2.5))
MAX_BODY_BYTES = 64 * 1024


@dataclass(frozen=True)
class Request:
    # What follows the route's own path.
    name: str
    headers: Message
    body: bytes


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


# By method and first path segment, as in "GET /orders".
Routes = Mapping[str, Callable[[Request], Any]]


def call(routes: Routes, route: str, request: Request) -> tuple[HTTPStatus, Any]:
    try:
        if route not in routes:
            raise Refusal(HTTPStatus.NOT_FOUND, f"no such route; there are: {', '.join(routes)}")
        return HTTPStatus.OK, routes[route](request)
    except Refusal as refusal:
        return refusal.status, {"error": str(refusal)}
    except Exception as error:
        logging.error("%s failed: %s: %s", route, type(error).__name__, " ".join(str(error).split()))
        return HTTPStatus.INTERNAL_SERVER_ERROR, {"error": "internal error"}


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request: Any, client_address: Any) -> None:
        logging.debug("the client hung up", exc_info=True)


def serve(routes: Routes) -> None:
    class Handler(BaseHTTPRequestHandler):
        wbufsize = -1

        def answer(self) -> None:
            if self.path == "/healthz":
                return self.reply(HTTPStatus.OK, b"ok", "text/plain")
            if self.path == "/metrics":
                return self.reply(HTTPStatus.OK, generate_latest(), CONTENT_TYPE_LATEST)
            first, _, name = self.path.removeprefix("/").partition("/")
            route, began = f"{self.command} /{first}", time.monotonic()
            body = self.rfile.read(min(int(self.headers.get("Content-Length", 0)), MAX_BODY_BYTES))
            status, result = call(routes, route, Request(name, self.headers, body))
            label = route if route in routes else "other"
            REQUESTS.labels(label, status.value).inc()
            DURATION.labels(label).observe(time.monotonic() - began)
            self.reply(status, json.dumps(result).encode(), "application/json")

        do_GET = do_POST = do_PUT = answer

        def reply(self, status: HTTPStatus, body: bytes, content_type: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            logging.debug(format, *args)

    port = int(os.environ.get("APP_PORT", "8080"))
    logging.info("listening on port %d", port)
    Server(("", port), Handler).serve_forever()
