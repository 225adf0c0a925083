"""Logs are JSON lines on stderr. Of an exception they hold its type and frames, never its message,
which may quote a user.
"""

import asyncio
import json
import logging
import traceback
from datetime import UTC, datetime
from typing import Any

from memshard.protos.errors import InvalidArgumentError, MemshardError

_LEVELS = ("debug", "info", "warning", "error")
_STANDARD_FIELDS = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}

log = logging.getLogger(__name__)


class JsonFormatter(logging.Formatter):
    def __init__(self, process: str) -> None:
        super().__init__()
        self._process = process

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": self._process,
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS}
        if record.exc_info and (error := record.exc_info[1]):
            line["error"] = type(error).__name__
            line["frames"] = [
                f"{frame.f_globals.get('__name__')}:{number} {frame.f_code.co_name}"
                for frame, number in traceback.walk_tb(error.__traceback__)
            ]
        return json.dumps(line, default=str)


def configure(process: str, level: str) -> None:
    if level not in _LEVELS:
        raise InvalidArgumentError(f"--log-level must be one of {', '.join(_LEVELS)}")
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(process))
    # Libraries stay at warnings: below that, some of them log requests.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("memshard").setLevel(level.upper())
    asyncio.get_running_loop().set_exception_handler(_log_loop_error)


def as_memshard_error(error: BaseException) -> MemshardError:
    """What the caller is told. Anything unexpected is a bug, and is logged."""
    if isinstance(error, MemshardError):
        return error.with_traceback(None)
    log.error("a call failed unexpectedly", exc_info=error)
    return MemshardError(f"internal error ({type(error).__name__}); see the server's log")


def _log_loop_error(_loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # asyncio's own message shows the arguments of the callback.
    log.error("a background step failed", exc_info=context.get("exception"))
