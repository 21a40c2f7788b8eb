"""Every Python that a test starts spends as little on garbage collection as the `vev` command does."""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
