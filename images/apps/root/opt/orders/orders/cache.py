"""Redis, which holds the queue of unpaid orders, the carts and the cached orders."""

import os

from redis import Redis

UNPAID = os.environ.get("QUEUE", "queue:unpaid")
IN_PROGRESS = "queue:in-progress"


def connect() -> Redis:
    client: Redis = Redis(
        host=os.environ["REDIS_HOST"],
        password=os.environ["REDIS_PASSWORD"],
        socket_connect_timeout=1,
        socket_timeout=3,
        decode_responses=True,
    )
    return client
