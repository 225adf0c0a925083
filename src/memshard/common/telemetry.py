"""What a process says about itself. Calls are counted in plain lists, which exporters read later.

Labels and span attributes are method names, reasons and shard names: nothing from a request.
"""

import contextlib
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass

from memshard.common.settings import setting
from memshard.protos.errors import InvalidArgumentError
from memshard.protos.stream import Done, Outcome

BUCKETS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)

Stats = Mapping[str, Mapping[str, float]]
"""Figures by name, for each shard that they are about, or under "" for none."""
Trace = Callable[[str, str, Done], tuple[str, Done]]
"""Given a method, a traceparent and a `Done`: the traceparent to pass on, and the `Done` to use."""


@dataclass(frozen=True)
class TelemetrySettings:
    log_level: str = setting("info", "debug, info, warning or error.")
    metrics_port: int | None = setting(None, "Serve /metrics, /healthz and /readyz on this port.")
    metrics_host: str = setting("127.0.0.1", "The address that the metrics port listens on.")
    otlp_endpoint: str = setting(
        "", "Send traces and metrics to this OTLP/gRPC collector, such as http://collector:4317."
    )
    otlp_interval_s: float = setting(30.0, "How often metrics go to the collector.")
    trace_ratio: float = setting(0.001, "The share of calls traced when the caller sent no trace.")
    traces_per_s: float = setting(50.0, "The most calls that a router traces in a second.")

    def __post_init__(self) -> None:
        if self.otlp_endpoint and not self.otlp_endpoint.startswith(("http://", "https://")):
            raise InvalidArgumentError("--otlp-endpoint must start with http:// or https://")
        if not 0 <= self.trace_ratio <= 1:
            raise InvalidArgumentError("--trace-ratio must be from 0 to 1")
        if self.otlp_interval_s <= 0:
            raise InvalidArgumentError("--otlp-interval-s must be above 0")


class CallCounts:
    """The finished calls of one method."""

    __slots__ = ("by_duration", "errors", "seconds")

    def __init__(self) -> None:
        self.by_duration = [0] * (len(BUCKETS_S) + 1)
        self.errors: Counter[str] = Counter()
        self.seconds = 0.0

    def finish(self, started: float, done: Done, outcome: Outcome) -> None:
        took_s = time.monotonic() - started
        self.by_duration[bisect_left(BUCKETS_S, took_s)] += 1
        self.seconds += took_s
        if not isinstance(outcome, bytes):
            self.errors[outcome.reason] += 1
        done(outcome)


class Telemetry:
    def __init__(self, settings: TelemetrySettings, role: str, methods: Iterable[str]) -> None:
        self.settings = settings
        self.role = role
        self.calls = {method: CallCounts() for method in methods}
        self.trace: Trace | None = None
        self.ready = False

    async def export(
        self, stack: contextlib.AsyncExitStack, name: str, stats: Callable[[], Awaitable[Stats]]
    ) -> None:
        """Start the exporters that the settings ask for, until the stack closes."""
        if self.settings.otlp_endpoint or self.settings.metrics_port is not None:
            # Imported late: OpenTelemetry would double the start-up time of a plain `serve`.
            from memshard.common import exporters

            await exporters.start(stack, self, name, stats)
