"""Ends while daemon threads, which have released the GIL, allocate under Python frames that are then freed."""

import ctypes
import threading

library = ctypes.CDLL("./native.so")


def descend(depth: int) -> None:
    if depth:
        descend(depth - 1)
    library.churn_for_ever()


for _ in range(3):
    threading.Thread(target=descend, args=(200,), daemon=True).start()
library.await_churning(3)
