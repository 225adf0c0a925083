"""Logging a failure without the user's text, which an exception's message may quote."""

import logging
import traceback

from memshard.protos.errors import MemshardError


def log_fault(log: logging.Logger, what: str, error: BaseException) -> None:
    if isinstance(error, MemshardError):
        log.warning("%s: %s", what, error.reason)
        return
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s: %s\n%s", what, type(error).__name__, frames)
