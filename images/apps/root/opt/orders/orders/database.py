"""A pool of PostgreSQL sessions. libpq's own variables, such as PGHOST, say where the database is."""

import heapq
import logging
import os
import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg2
from prometheus_client import Gauge
from psycopg2.extensions import connection, cursor

IN_USE = Gauge("db_pool_in_use", "Sessions that are in a transaction.")
OPEN = Gauge("db_pool_open", "Sessions that are open.")


def is_usable(session: connection) -> bool:
    """An idle session has something to read only if the server has ended it."""
    return not session.closed and not select.select([session], [], [], 0)[0]


class Pool:
    """Hands out the lowest free slot, so it opens a further session only when all the others are busy."""

    def __init__(self) -> None:
        size = int(os.environ.get("DB_POOL_SIZE", "8"))
        self.wait_seconds = int(os.environ.get("DB_POOL_WAIT_MS", "1000")) / 1000
        self.sessions: dict[int, connection] = {}
        self.free = list(range(size))
        self.freed = threading.Condition()
        IN_USE.set_function(lambda: size - len(self.free))
        OPEN.set_function(lambda: len(self.sessions))

    @contextmanager
    def transaction(self) -> Iterator[cursor]:
        with self.freed:
            if not self.freed.wait_for(lambda: self.free, self.wait_seconds):
                raise TimeoutError("no database session became free in time")
            slot = heapq.heappop(self.free)
        try:
            with self.session(slot) as session, session.cursor() as statements:
                yield statements
        finally:
            with self.freed:
                heapq.heappush(self.free, slot)
                self.freed.notify()

    def session(self, slot: int) -> connection:
        if slot not in self.sessions or not is_usable(self.sessions[slot]):
            self.sessions.pop(slot, None)
            self.sessions[slot] = psycopg2.connect("", connect_timeout=2, tcp_user_timeout=3000)
            logging.info("opened database session %d", slot)
        return self.sessions[slot]
