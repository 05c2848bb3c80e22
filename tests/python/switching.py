"""Allocates in greenlets, and around subinterpreters, where the installation has them."""

import importlib
import importlib.util

from stated import grab


def first_of(*names: str) -> object:
    return next((importlib.import_module(name) for name in names if importlib.util.find_spec(name)), None)


def hop(depth: int) -> None:
    if depth:
        # Through C, so that there is a native stack to save.
        return next(map(hop, [depth - 1]))
    for _ in range(5):
        grab()
        greenlet.getcurrent().parent.switch()


if greenlet := first_of("greenlet"):
    running = [greenlet.greenlet(hop) for _ in range(10)]
    for _ in range(6):
        for depth, one in enumerate(running):
            one.switch(depth)
            grab()

if interpreters := first_of("_interpreters", "_xxsubinterpreters"):
    for _ in range(3):
        other = interpreters.create()
        interpreters.run_string(other, "kept = [bytes(5000) for _ in range(100)]")
        grab()
        interpreters.destroy(other)
        grab()
