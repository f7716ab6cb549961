"""The payment provider. It answers RATES_PER_SECOND requests for rates in turn, whether or not their senders wait."""

import json
import os
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from . import web
from .web import Refusal, Request

LONGEST_QUEUE_SECONDS = 2.0


class Provider:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.ids: dict[str, str] = {}
        self.charges: dict[str, list[Any]] = defaultdict(list)
        self.gap = 1 / int(os.environ.get("RATES_PER_SECOND", "15"))
        self.next_turn = 0.0

    def charge(self, request: Request) -> str:
        wanted, new_id = json.loads(request.body), f"ch_{secrets.token_hex(8)}"
        with self.lock:
            charge_id = self.ids.setdefault(wanted.get("idempotency_key", new_id), new_id)
            if charge_id == new_id:
                self.charges[wanted["reference"]].append({"id": new_id, **wanted})
        return charge_id

    def list_charges(self, request: Request) -> list[Any]:
        return self.charges.get(request.name, [])

    def rates(self, _: Request) -> dict[str, float]:
        with self.lock:
            wait = max(self.next_turn - time.monotonic(), 0)
            if wait > LONGEST_QUEUE_SECONDS:
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "too many requests are waiting")
            self.next_turn = time.monotonic() + wait + self.gap
        time.sleep(wait)
        return {"EUR": 1.0, "USD": 1.1}


def for_customers(route: Callable[[Request], Any]) -> Callable[[Request], Any]:
    def checked(request: Request) -> Any:
        if request.headers.get("Authorization") != f"Bearer {os.environ['PAYMENTS_KEY']}":
            raise Refusal(HTTPStatus.UNAUTHORIZED, "wrong API key")
        return route(request)

    return checked


def main() -> None:
    provider = Provider()
    routes = {"POST /charges": provider.charge, "GET /charges": provider.list_charges, "GET /rates": provider.rates}
    web.serve({name: for_customers(route) for name, route in routes.items()})
