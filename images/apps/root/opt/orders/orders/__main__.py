"""Usage: orders api | worker | provider"""

import importlib
import logging
import os
import signal
import sys

if sys.argv[1:] not in (["api"], ["worker"], ["provider"]):
    sys.exit(__doc__)
logging.basicConfig(level=os.environ.get("LOG_LEVEL", "info").upper(), format="%(asctime)s %(levelname)s %(message)s")
# Process 1 ignores a signal that it has no handler for.
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
importlib.import_module(f"orders.{sys.argv[1]}").main()
