"""Applies the files NUMBER.sql of MIGRATIONS_DIR that the database has not had."""

import logging
import os
import time
from pathlib import Path

from psycopg2 import OperationalError

from .database import Pool


def await_database(pool: Pool) -> None:
    while True:
        try:
            with pool.transaction():
                return
        except OperationalError as error:
            logging.warning("waiting for the database: %s", " ".join(str(error).split()))
            time.sleep(0.5)


def apply(pool: Pool) -> None:
    files = Path(os.environ.get("MIGRATIONS_DIR", "/etc/orders/migrations")).glob("*.sql")
    for version, file in sorted((int(file.stem), file) for file in files):
        await_database(pool)
        with pool.transaction() as statements:
            statements.execute("insert into migrations values (%s) on conflict do nothing", [version])
            if statements.rowcount:
                logging.info("applying migration %d", version)
                statements.execute(file.read_text())
