"""Takes orders. With REDIS_HOST it also keeps carts and queues orders, and with PAYMENTS_HOST it quotes prices."""

import json
import logging
import os
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from psycopg2 import errors, sql

from . import cache, migrations, web
from .database import Pool
from .payments import Payments
from .web import Refusal, Request


class Api:
    def __init__(self) -> None:
        self.pool = Pool()
        self.redis = cache.connect() if "REDIS_HOST" in os.environ else None
        # How many of the database's units make one of the customer's.
        self.amount_scale = int(os.environ.get("AMOUNT_SCALE", "1"))

    def cached(self, key: str, seconds: int, compute: Callable[[], Any]) -> Any:
        if not self.redis or not seconds:
            return compute()
        if kept := self.redis.get(key):
            return json.loads(str(kept))
        value = compute()
        self.redis.set(key, json.dumps(value), ex=seconds)
        return value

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
            booked = {**order, "amount": order["amount"] * self.amount_scale}
            statements.execute("select book_order(%(reference)s, %(account)s, %(amount)s, %(note)s)", booked)
            ((order["id"],),) = statements.fetchall()
            # Before the commit, so that no order stands that will never be charged.
            if self.redis:
                self.redis.lpush(cache.UNPAID, json.dumps(order))
        return order

    def read_order(self, request: Request) -> Any:
        def look_up() -> Any:
            with self.pool.transaction() as statements:
                statements.execute("select to_json(orders) from orders where reference = %s", [request.name])
                found = statements.fetchone()
            if not found:
                raise Refusal(HTTPStatus.NOT_FOUND, "no such order")
            return found[0]

        return self.cached(f"order:{request.name}", 60, look_up)

    def read_report(self, request: Request) -> Any:
        """Gives the rows of the view report_NAME, which finds the caller in the setting app.tenant."""
        tenant, view = request.headers.get("X-Tenant", ""), sql.Identifier(f"report_{request.name}")

        def run() -> Any:
            try:
                with self.pool.transaction() as statements:
                    statements.execute("select set_config('app.tenant', %s, true)", [tenant])
                    statements.execute(sql.SQL("select coalesce(json_agg(line), '[]') from {} line").format(view))
                    return statements.fetchall()[0][0]
            except errors.UndefinedTable as error:
                raise Refusal(HTTPStatus.NOT_FOUND, "no such report") from error

        return self.cached(f"report:{request.name}:{tenant}", int(os.environ.get("REPORT_CACHE_SECONDS", "0")), run)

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
            "GET /reports": self.read_report,
        }
        if redis := self.redis:
            routes["PUT /carts"] = lambda request: redis.set(f"cart:{request.name}", request.body)
            routes["GET /carts"] = lambda request: redis.get(f"cart:{request.name}")
        if "PAYMENTS_HOST" in os.environ:
            payments, seconds = Payments(), int(os.environ.get("QUOTES_CACHE_SECONDS", "0"))
            routes["GET /quotes"] = lambda _: self.cached("quotes", seconds, lambda: payments.call("GET", "/rates"))
        return routes


def main() -> None:
    logging.info("starting the API, release %s", os.environ.get("RELEASE", "dev"))
    api = Api()
    migrations.apply(api.pool)
    web.serve(api.routes())
