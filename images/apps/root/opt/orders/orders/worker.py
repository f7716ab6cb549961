"""Charges each queued order at least once. The order's id is the idempotency key, so a repeat charges nothing."""

import json
import logging
import os
import socket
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
LOCK_SECONDS = 3


def lead(redis: Any) -> bool:
    """With WORKER_LOCK, only the worker that holds that key takes jobs."""
    if "WORKER_LOCK" not in os.environ:
        return True
    lock, me = os.environ["WORKER_LOCK"], socket.gethostname()
    holder = redis.set(lock, me, nx=True, get=True, ex=LOCK_SECONDS) or me
    if holder == me:
        redis.expire(lock, LOCK_SECONDS)
    else:
        logging.info("standing by: %s is taken", lock)
    return bool(holder == me)


def carry_out(job: Any, pool: Pool, payments: Payments) -> None:
    if job.get("kind") == "quote":
        payments.call("GET", "/rates")
        return
    wanted = {"idempotency_key": f"order-{job['id']}", "reference": job["reference"], "amount": job["amount"]}
    charge = payments.call("POST", "/charges", wanted)
    with pool.transaction() as statements:
        statements.execute("insert into payments values (%s, %s) on conflict do nothing", [job["id"], charge])


def work(redis: Any, pool: Pool, payments: Payments) -> None:
    while lead(redis):
        # What an earlier try or an earlier pod left unfinished goes first.
        while redis.lmove(cache.IN_PROGRESS, cache.UNPAID, "LEFT", "RIGHT"):
            pass
        BACKLOG.set(redis.llen(cache.UNPAID))
        if job := redis.blmove(cache.UNPAID, cache.IN_PROGRESS, 1, "RIGHT", "LEFT"):
            carry_out(json.loads(job), pool, payments)
            redis.lrem(cache.IN_PROGRESS, 1, job)
            JOBS.labels("done").inc()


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
