"""The client of the payment provider."""

import json
import logging
import os
from http.client import HTTPConnection, HTTPException
from typing import Any

from prometheus_client import Counter

ATTEMPTS = Counter("payments_attempts", "Calls to the payment provider.", ["attempt", "result"])


class Payments:
    def __init__(self) -> None:
        self.host = os.environ["PAYMENTS_HOST"]
        self.key = os.environ["PAYMENTS_KEY"]
        self.timeout = int(os.environ.get("PAYMENTS_TIMEOUT_MS", "1000")) / 1000
        self.attempts = int(os.environ.get("PAYMENTS_ATTEMPTS", "2"))

    def call(self, method: str, path: str, body: Any = None) -> Any:
        for attempt in range(1, self.attempts + 1):
            try:
                reply = self.send(method, path, body)
            except (OSError, HTTPException) as error:
                ATTEMPTS.labels(attempt, "failed").inc()
                logging.debug("attempt %d at %s failed: %s", attempt, path, error)
                if attempt == self.attempts:
                    raise
            else:
                ATTEMPTS.labels(attempt, "ok").inc()
                return reply
        raise ValueError("PAYMENTS_ATTEMPTS must be at least 1")

    def send(self, method: str, path: str, body: Any) -> Any:
        connection = HTTPConnection(self.host, timeout=self.timeout)
        try:
            connection.request(method, path, json.dumps(body), {"Authorization": f"Bearer {self.key}"})
            reply = connection.getresponse()
            if reply.status != 200:
                raise HTTPException(f"the payment provider answered {reply.status}")
            return json.load(reply)
        finally:
            connection.close()
