"""Applies the files NUMBER.sql of MIGRATIONS_DIR that the database has not had."""

import logging
import os
from pathlib import Path

from .database import Pool


def apply(pool: Pool) -> None:
    files = Path(os.environ.get("MIGRATIONS_DIR", "/etc/orders/migrations")).glob("*.sql")
    for version, file in sorted((int(file.stem), file) for file in files):
        with pool.transaction() as statements:
            statements.execute("insert into migrations values (%s) on conflict do nothing", [version])
            if statements.rowcount:
                logging.info("applying migration %d", version)
                statements.execute(file.read_text())
