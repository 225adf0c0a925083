"""Feed seeded bad input to each parser and request handler, for a bounded time. Anything but a
right result or a clear refusal is a finding, and makes the exit status 1.
"""

import argparse
import asyncio
import itertools
import logging
import sys
import tempfile
import time
import traceback
from collections.abc import Iterable
from pathlib import Path

from memshard.loadtest import fuzz_calls, fuzz_formats
from memshard.loadtest.fuzz_inputs import Chance
from memshard.loadtest.harness import positive

TARGETS = {
    "log": fuzz_formats.log,
    "image": fuzz_formats.image,
    "pack": fuzz_formats.pack,
    "frames": fuzz_formats.frames,
    "importers": fuzz_formats.importers,
    "filters": fuzz_calls.filters,
    "model-replies": fuzz_calls.model_replies,
    "requests": fuzz_calls.requests,
}
_CASE_TIMEOUT_S = 60


class _LoggedErrors(logging.Handler):
    """The engine turns a bug into INTERNAL or a failed job, and logs the cause."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.errors: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        if error and not isinstance(error, fuzz_formats.DAMAGE):
            self.errors.append(error)


async def fuzz(target: str, cases: Iterable[int]) -> tuple[int, list[str]]:
    """Returns how many cases ran, and the first finding from each place in the code."""
    logged, count, findings = _LoggedErrors(), 0, dict[str, str]()
    logging.getLogger().addHandler(logged)
    try:
        with tempfile.TemporaryDirectory(prefix="memshard-fuzz-") as directory:
            async with TARGETS[target](Path(directory)) as run_case:
                for number in cases:
                    count += 1
                    try:
                        await asyncio.wait_for(run_case(Chance(number)), _CASE_TIMEOUT_S)
                    except Exception as error:
                        logged.errors.append(error)
                    for cause in logged.errors[:1]:
                        place = f"{type(cause).__name__} at {_place(cause)}"
                        findings.setdefault(place, f"case {number}: {place}: {cause!s:.200}")
                    logged.errors.clear()
    finally:
        logging.getLogger().removeHandler(logged)
    return count, list(findings.values())


def _place(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if "/memshard/" in frame.filename] or frames
    return " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in own[:-4:-1])


def _numbers(first: int, seconds: float) -> Iterable[int]:
    end = time.monotonic() + seconds
    yield first
    yield from itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(first + 1))


def main() -> None:
    parser = argparse.ArgumentParser("python -m memshard.loadtest.fuzz", description=__doc__)
    add = parser.add_argument
    add("--only", action="append", choices=TARGETS, help="a target; may be repeated (all)")
    add("--seconds", type=positive(float), default=30, help="for each target (30)")
    add("--case", type=int, default=0, help="the first case. Its number is its seed (0)")
    flags = parser.parse_args()

    async def run() -> bool:
        failed = False
        for target in flags.only or TARGETS:
            count, findings = await fuzz(target, _numbers(flags.case, flags.seconds))
            print(f"{target}: {count:,} cases, {len(findings)} findings", *findings, sep="\n  ")
            failed |= bool(findings)
        return failed

    sys.exit(asyncio.run(run()))


if __name__ == "__main__":
    main()
