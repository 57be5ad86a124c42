"""Runs the @check functions of one check file, each in its own process with a time limit."""

import asyncio
import contextlib
import importlib
import inspect
import os
import signal
import sys
import traceback

from harness import CHECKS, Check

DEFAULT_SECONDS = 30


def attempt(name: str, function: Check) -> None:
    try:
        if inspect.iscoroutine(result := function()):
            asyncio.run(result)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"(line {frame.lineno})" for frame in frames if "/check_" in frame.filename]
        print("FAIL", name, *lines[:1], f"{type(error).__name__}:", *str(error).split(), flush=True)
    else:
        print("ok", name, flush=True)


def run_apart(name: str, function: Check, seconds: int) -> None:
    if (child := os.fork()) == 0:
        os.setpgid(0, 0)
        signal.alarm(seconds)
        attempt(name, function)
        os._exit(0)
    if status := os.waitpid(child, 0)[1]:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)  # programs that the check left running
        reason = f"no answer in {seconds} s" if status == signal.SIGALRM else "client crashed"
        print("FAIL", name, reason, flush=True)


def main() -> None:
    module = importlib.import_module(sys.argv[1])
    print("plan", *CHECKS, flush=True)
    for name, function in CHECKS.items():
        run_apart(name, function, getattr(module, "SECONDS", DEFAULT_SECONDS))


if __name__ == "__main__":
    main()
