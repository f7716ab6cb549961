"""Takes orders. With REDIS_HOST it also keeps carts and queues orders, and with PAYMENTS_HOST it quotes prices."""

import json
import logging
import os
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from . import cache, migrations, web
from .database import Pool
from .payments import Payments
from .web import Refusal, Request

CACHE_SECONDS = 60


class Api:
    def __init__(self) -> None:
        self.pool = Pool()
        self.redis = cache.connect() if "REDIS_HOST" in os.environ else None

    def place_order(self, request: Request) -> Any:
        try:
            sent = json.loads(request.body)
            order = {field: sent[field] for field in ("reference", "account", "amount", "note")}
        except (ValueError, KeyError, TypeError) as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, "send reference, account, amount and note") from error
        with self.pool.transaction() as statements:
            statements.execute("select has_credit(%(account)s)", order)
            if statements.fetchall() != [(True,)]:
                raise Refusal(HTTPStatus.PAYMENT_REQUIRED, "the account has no credit")
            statements.execute(
                "update accounts set balance = balance - %(amount)s where id = %(account)s;"
                "insert into orders (reference, account, amount, note)"
                " values (%(reference)s, %(account)s, %(amount)s, %(note)s) returning id",
                order,
            )
            ((order["id"],),) = statements.fetchall()
        if self.redis:
            self.redis.lpush(cache.UNPAID, json.dumps(order))
        return order

    def read_order(self, request: Request) -> Any:
        key = f"order:{request.name}"
        if self.redis and (cached := self.redis.get(key)):
            return json.loads(str(cached))
        with self.pool.transaction() as statements:
            statements.execute("select to_json(orders) from orders where reference = %s", [request.name])
            found = statements.fetchone()
        if not found:
            raise Refusal(HTTPStatus.NOT_FOUND, "no such order")
        if self.redis:
            self.redis.set(key, json.dumps(found[0]), ex=CACHE_SECONDS)
        return found[0]

    def read_credit(self, request: Request) -> Any:
        if not request.name.isdecimal():
            raise Refusal(HTTPStatus.BAD_REQUEST, "an account is a number")
        with self.pool.transaction() as statements:
            statements.execute("select has_credit(%s)", [int(request.name)])
            return {"credit": statements.fetchall() == [(True,)]}

    def routes(self) -> web.Routes:
        routes: dict[str, Callable[[Request], Any]] = {
            "POST /orders": self.place_order,
            "GET /orders": self.read_order,
            "GET /credit": self.read_credit,
        }
        if redis := self.redis:
            routes["PUT /carts"] = lambda request: redis.set(f"cart:{request.name}", request.body)
            routes["GET /carts"] = lambda request: redis.get(f"cart:{request.name}")
        if "PAYMENTS_HOST" in os.environ:
            payments = Payments()
            routes["GET /quotes"] = lambda _: payments.call("GET", "/rates")
        return routes


def main() -> None:
    logging.info("starting the API, release %s", os.environ.get("RELEASE", "dev"))
    api = Api()
    migrations.apply(api.pool)
    web.serve(api.routes())
