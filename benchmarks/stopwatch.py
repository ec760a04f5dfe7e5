"""Timing calls and commands, and printing a row for each."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median


def seconds(call: Callable[[], object], budget: float = 1.0) -> float:
    call()
    times, end = [], time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times)


def once(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def settled(call: Callable[[], object]) -> float:
    """The median for a short call. A long one runs once."""
    first = once(call)
    return seconds(call, 0.1) if first < 0.05 else first


def duration(value: float) -> str:
    return f"{value * 1e3:.2f} ms" if value < 0.1 else f"{value:.2f} s"


def row(what: str, value: float, note: str = "") -> None:
    print(f"{what:58}{duration(value):>10}  {note}", flush=True)


def python(*arguments: object, **environment: str) -> str:
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def command(line: str, **environment: str) -> str:
    return python("-m", "perfmodel", *line.split(), **environment)


def peak_mib(code: str) -> float:
    """The peak memory of a fresh process. Linux only."""
    peak = "print([line for line in open('/proc/self/status') if 'VmHWM' in line][0].split()[1])"
    return int(python("-c", f"from perfmodel import *; import numpy as np\n{code}\n{peak}")) / 1024
