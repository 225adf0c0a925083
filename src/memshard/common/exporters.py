"""OpenTelemetry's side of telemetry: sampled spans, metrics over OTLP and for Prometheus, probes.

Exporters run in threads. They read counts and a copy of the stats, never the shard's state.
"""

import asyncio
import contextlib
import functools
import itertools
import math
import random
import socket
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import prometheus_client
from aiohttp import web
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.metrics import Meter, Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from memshard.common.background import Poller, Tasks
from memshard.common.telemetry import BUCKETS_S, CallCounts, Stats, Telemetry
from memshard.protos.errors import FailedPreconditionError
from memshard.protos.stream import Done, Outcome

_EXPORT_TIMEOUT_S = 3.0
_TRACEPARENT_LETTERS = 55


async def start(
    stack: contextlib.AsyncExitStack,
    telemetry: Telemetry,
    name: str,
    read_stats: Callable[[], Awaitable[Stats]],
) -> None:
    settings = telemetry.settings
    instance = name or socket.gethostname()
    resource = Resource.create(
        {"service.name": f"memshard-{telemetry.role}", "service.instance.id": instance}
    )
    readers: list[MetricReader] = []
    registry = prometheus_client.CollectorRegistry()
    if settings.metrics_port is not None:
        prometheus_client.ProcessCollector(registry=registry)
        readers.append(PrometheusMetricReader(scope_info_enabled=False, registry=registry))
    if settings.otlp_endpoint:
        collector: dict[str, Any] = {
            "endpoint": settings.otlp_endpoint,
            "timeout": _EXPORT_TIMEOUT_S,
            "channel_options": (("grpc.enable_http_proxy", 0),),
        }
        exporter = OTLPMetricExporter(**collector)
        readers.append(PeriodicExportingMetricReader(exporter, settings.otlp_interval_s * 1000))
        spans = TracerProvider(sampling.ALWAYS_ON, resource, shutdown_on_exit=False)
        spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(**collector)))
        stack.push_async_callback(asyncio.to_thread, spans.shutdown)
        telemetry.trace = _Tracer(spans.get_tracer("memshard"), telemetry).start
    meters = MeterProvider(readers, resource, shutdown_on_exit=False)
    stack.push_async_callback(asyncio.to_thread, meters.shutdown)
    metrics = _Metrics(meters.get_meter("memshard"), telemetry, read_stats)
    if settings.otlp_endpoint:
        tasks = Tasks()
        tasks.start(Poller("the stats", metrics.copy_stats, settings.otlp_interval_s / 2).run())
        stack.push_async_callback(tasks.close)
    if settings.metrics_port is not None:
        await _serve_http(stack, telemetry, metrics, registry)


class _Tracer:
    """A router decides what is traced. A shard traces what a router did."""

    def __init__(self, tracer: trace.Tracer, telemetry: Telemetry) -> None:
        self._tracer = tracer
        self._role = telemetry.role
        decides = telemetry.role == "router"
        self._ratio = telemetry.settings.trace_ratio if decides else 0.0
        self._per_s = telemetry.settings.traces_per_s if decides else math.inf
        self._propagator = TraceContextTextMapPropagator()
        self._second = 0
        self._left = 0.0

    def start(self, method: str, parent: str, done: Done) -> tuple[str, Done]:
        if len(parent) == _TRACEPARENT_LETTERS:
            # The lowest bit of the flags says whether the caller records this trace.
            if parent[-1] not in "13579bdf":
                return "", done
        elif random.random() >= self._ratio:
            return "", done
        if (second := int(time.monotonic())) != self._second:
            self._second, self._left = second, self._per_s
        if self._left < 1:
            return "", done
        self._left -= 1
        context = self._propagator.extract({"traceparent": parent}, Context())
        attributes = {"rpc.system": "grpc", "rpc.method": method}
        name = f"{self._role} {method}"
        span = self._tracer.start_span(name, context, trace.SpanKind.SERVER, attributes)
        carrier: dict[str, str] = {}
        self._propagator.inject(carrier, trace.set_span_in_context(span))
        return carrier.get("traceparent", ""), functools.partial(_end_span, span, done)


def _end_span(span: trace.Span, done: Done, outcome: Outcome) -> None:
    if not isinstance(outcome, bytes):
        span.set_status(trace.StatusCode.ERROR, outcome.reason)
    span.end()
    done(outcome)


class _Metrics:
    def __init__(
        self, meter: Meter, telemetry: Telemetry, read_stats: Callable[[], Awaitable[Stats]]
    ) -> None:
        self._meter = meter
        self._telemetry = telemetry
        self._read_stats = read_stats
        self._stats: Stats = {}
        self._known: set[str] = set()
        # OpenTelemetry cannot observe a histogram, so its buckets are a counter with an `le` label.
        for name, series in (
            ("calls", _call_total),
            ("call_errors", _call_errors),
            ("call_seconds", _call_seconds),
            ("calls_within", _call_buckets),
        ):
            observe = functools.partial(self._observe_calls, series)
            meter.create_observable_counter(f"memshard_{name}", [observe])

    async def copy_stats(self) -> None:
        self._stats = await self._read_stats()
        for name in {name for stats in self._stats.values() for name in stats} - self._known:
            self._known.add(name)
            observe = functools.partial(self._observe_stat, name)
            if name.endswith("_total"):
                short = name.removesuffix("_total")
                self._meter.create_observable_counter(f"memshard_{short}", [observe])
            else:
                self._meter.create_observable_gauge(f"memshard_{name}", [observe])

    def _observe_calls(
        self, series: Callable[[CallCounts], "_Series"], _options: Any
    ) -> Iterator[Observation]:
        for method, counts in self._telemetry.calls.items():
            if any(counts.by_duration):
                labels = {"role": self._telemetry.role, "method": method}
                yield from (Observation(value, labels | more) for value, more in series(counts))

    def _observe_stat(self, name: str, _options: Any) -> Iterator[Observation]:
        for shard, stats in self._stats.items():
            if name in stats:
                yield Observation(stats[name], {"shard": shard} if shard else {})


_Series = list[tuple[float, dict[str, str]]]


def _call_total(counts: CallCounts) -> _Series:
    return [(sum(counts.by_duration), {})]


def _call_errors(counts: CallCounts) -> _Series:
    return [(count, {"reason": reason}) for reason, count in dict(counts.errors).items()]


def _call_seconds(counts: CallCounts) -> _Series:
    return [(counts.seconds, {})]


def _call_buckets(counts: CallCounts) -> _Series:
    totals = itertools.accumulate(list(counts.by_duration))
    bounds = [*map(str, BUCKETS_S), "+Inf"]
    return [(total, {"le": bound}) for total, bound in zip(totals, bounds, strict=True)]


async def _serve_http(
    stack: contextlib.AsyncExitStack,
    telemetry: Telemetry,
    metrics: _Metrics,
    registry: prometheus_client.CollectorRegistry,
) -> None:
    one_at_a_time = asyncio.Lock()

    async def scrape(_request: web.Request) -> web.Response:
        async with one_at_a_time:
            await metrics.copy_stats()
            page = await asyncio.to_thread(prometheus_client.generate_latest, registry)
        return web.Response(body=page, headers={"Content-Type": "text/plain; version=0.0.4"})

    async def alive(_request: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    async def ready(_request: web.Request) -> web.Response:
        if not telemetry.ready:
            return web.Response(text="starting or stopping\n", status=503)
        return web.Response(text="ready\n")

    app = web.Application()
    app.add_routes(
        [web.get("/metrics", scrape), web.get("/healthz", alive), web.get("/readyz", ready)]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    host, port = telemetry.settings.metrics_host, telemetry.settings.metrics_port
    try:
        await web.TCPSite(runner, host, port).start()
    except (OSError, OverflowError) as error:
        raise FailedPreconditionError(f"cannot listen on --metrics-port {port}: {error}") from None
