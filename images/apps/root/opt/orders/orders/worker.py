"""Charges each queued order at least once. The order's id is the idempotency key, so a repeat charges nothing."""

import json
import logging
import os
import threading
import time
from typing import Any

from prometheus_client import Counter, Gauge

from . import cache, web
from .database import Pool
from .payments import Payments

JOBS = Counter("jobs", "Orders that were taken from the queue.", ["result"])
BACKLOG = Gauge("queue_backlog", "Orders that wait for the worker.")
RETRY_SECONDS = 0.5


def work(redis: Any, pool: Pool, payments: Payments) -> None:
    # What an earlier try or an earlier pod left unfinished goes first.
    while redis.lmove(cache.IN_PROGRESS, cache.UNPAID, "LEFT", "RIGHT"):
        pass
    while job := redis.blmove(cache.UNPAID, cache.IN_PROGRESS, 2, "RIGHT", "LEFT"):
        order = json.loads(job)
        wanted = {"idempotency_key": f"order-{order['id']}", "reference": order["reference"], "amount": order["amount"]}
        charge = payments.call("POST", "/charges", wanted)
        with pool.transaction() as statements:
            statements.execute("insert into payments values (%s, %s) on conflict do nothing", [order["id"], charge])
        redis.lrem(cache.IN_PROGRESS, 1, job)
        JOBS.labels("done").inc()
        BACKLOG.set(redis.llen(cache.UNPAID))


def main() -> None:
    logging.info("starting the worker, release %s", os.environ.get("RELEASE", "dev"))
    redis, pool, payments = cache.connect(), Pool(), Payments()
    threading.Thread(target=web.serve, args=({},), daemon=True).start()
    while True:
        try:
            work(redis, pool, payments)
        except Exception as error:
            JOBS.labels("failed").inc()
            logging.error("a job failed: %s: %s", type(error).__name__, " ".join(str(error).split()))
            time.sleep(RETRY_SECONDS)
