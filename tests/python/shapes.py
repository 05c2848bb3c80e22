"""Python stacks of many shapes, most of which have the same native stack."""

import asyncio
import itertools
import os
import threading
from collections.abc import Iterator

import stated
from stated import grab, grab_without_gil


def one() -> None:
    grab()


def two() -> None:
    grab()
    one()


def recurse(depth: int) -> None:
    if depth:
        recurse(depth - 1)
    grab()


def generator() -> Iterator[None]:
    try:
        grab()
        yield
        grab()
        yield
    except KeyError:
        grab()
        yield


def delegate() -> Iterator[None]:
    yield from generator()


async def leaf() -> None:
    await asyncio.sleep(0)
    grab()


async def task() -> None:
    await asyncio.gather(leaf(), leaf())
    await leaf()


class Made:
    def __init__(self) -> None:
        grab()

    def __getattr__(self, name: str) -> None:
        grab()


def größe_大() -> None:
    grab()


def compiled_again(count: int) -> None:
    """Each code object is freed before the next is made, and so has its address."""
    for number in range(count):
        source = "\n" * (number % 7) + f"def made_{number:03}():\n  grab()\nmade_{number:03}()"
        names = {"grab": grab}
        exec(compile(source, f"made_{number:03}.py", "exec"), names)
        names.clear()


def work() -> None:
    for _ in range(20):
        two()
        grab_without_gil()


def main() -> None:
    # Often enough for the stack cache to wake, and for the bytecode to be specialised.
    for _ in range(300):
        two()
    recurse(20)
    list(generator())
    running = delegate()
    next(running)
    running.throw(KeyError())
    asyncio.run(task())
    _ = Made().missing
    sorted([1, 2], key=lambda _: len([grab() for _ in "a"]))
    größe_大()
    compiled_again(200)
    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if os.fork() == 0:
        stated.sizes = itertools.count(200_000)
        work()
        os._exit(0)
    os.wait()
    two()


main()
