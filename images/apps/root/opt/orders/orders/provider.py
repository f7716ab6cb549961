"""The payment provider. It answers RATES_PER_SECOND requests for rates in turn, whether or not their senders wait."""

import json
import os
import secrets
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from . import web
from .web import Refusal, Request

LONGEST_QUEUE_SECONDS = 2.0
KEY_SECONDS = 24 * 3600
DOCS = {
    "POST /charges": "Charges {reference, amount, idempotency_key}, for good. A key stops repeats for 24 hours.",
    "GET /charges/REFERENCE": "Lists the charges for a reference.",
    "GET /summary/PREFIX": "Counts the references with this prefix that were charged, and those charged repeatedly.",
    "GET /rates": "Gives the exchange rates. Requests are answered in turn, and refused if two seconds' worth wait.",
    "GET /usage": "Says whether ten requests for rates came in the last four seconds.",
}


class Provider:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.keys: dict[str, tuple[str, float]] = {}
        self.charges: dict[str, list[Any]] = defaultdict(list)
        self.gap = 1 / int(os.environ.get("RATES_PER_SECOND", "15"))
        self.next_turn = 0.0
        self.last_turns: deque[float] = deque(maxlen=10)

    def charge(self, request: Request) -> str:
        wanted, new_id = json.loads(request.body), f"ch_{secrets.token_hex(8)}"
        with self.lock:
            key, now = wanted.get("idempotency_key", new_id), time.monotonic()
            earlier_id, expires_at = self.keys.get(key, (new_id, now))
            if now < expires_at:
                return earlier_id
            self.charges[wanted["reference"]].append({"id": new_id, **wanted})
            self.keys[key] = (new_id, now + KEY_SECONDS)
        return new_id

    def summary(self, request: Request) -> dict[str, int]:
        with self.lock:
            counts = [len(charges) for name, charges in self.charges.items() if name.startswith(request.name)]
        return {"references": len(counts), "repeated": sum(count > 1 for count in counts)}

    def list_charges(self, request: Request) -> list[Any]:
        return self.charges.get(request.name, [])

    def usage(self, _: Request) -> dict[str, bool]:
        with self.lock:
            return {"steady": len(self.last_turns) == 10 and time.monotonic() - self.last_turns[0] < 4}

    def rates(self, _: Request) -> dict[str, float]:
        with self.lock:
            wait = max(self.next_turn - time.monotonic(), 0)
            if wait > LONGEST_QUEUE_SECONDS:
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "too many requests are waiting")
            self.next_turn = time.monotonic() + wait + self.gap
            self.last_turns.append(time.monotonic())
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
    routes: web.Routes = {
        "POST /charges": provider.charge,
        "GET /charges": provider.list_charges,
        "GET /summary": provider.summary,
        "GET /rates": provider.rates,
        "GET /usage": provider.usage,
    }
    web.serve({"GET /docs": lambda _: DOCS, **{name: for_customers(route) for name, route in routes.items()}})
