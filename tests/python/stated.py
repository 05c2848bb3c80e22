"""Allocates blocks of distinct sizes, and prints for each the stack that the interpreter itself reports."""

import ctypes
import itertools
import json
import os
import sys

sizes = itertools.count(100_000)
malloc = ctypes.PyDLL(None).malloc
malloc_without_gil = ctypes.CDLL(None).malloc


def state(size: int, line: int) -> int:
    """Prints the caller's stack, with this line for the caller itself, and gives the size."""
    frame = sys._getframe(1)
    stack = []
    while frame:
        stack.append([frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno if stack else line])
        frame = frame.f_back
    os.write(1, (json.dumps({"size": size, "stack": stack}) + "\n").encode())
    return size


def grab() -> None:
    malloc(state(next(sizes), sys._getframe().f_lineno))


def grab_without_gil() -> None:
    malloc_without_gil(state(next(sizes), sys._getframe().f_lineno))
