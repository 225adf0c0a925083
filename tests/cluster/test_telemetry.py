"""Traces, metrics and logs, read by a real OTLP collector on loopback and by a scrape."""

import json
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
import yaml
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2, metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from opentelemetry.sdk.trace import TracerProvider, sampling
from prometheus_client.parser import text_string_to_metric_families

from memshard import NotFoundError
from memshard.common.logs import JsonFormatter
from memshard.testing import Server
from support.cluster import fetch, free_port, until

ALERTS = Path(__file__).parents[2] / "k8s" / "alerts.yaml"


class Inbox:
    def __init__(self, reply):
        self.requests, self._reply = [], reply

    def Export(self, request, _context):
        self.requests.append(request)
        return self._reply


@pytest.fixture(scope="module")
def watched():
    traces = Inbox(trace_service_pb2.ExportTraceServiceResponse())
    metrics = Inbox(metrics_service_pb2.ExportMetricsServiceResponse())
    collector = grpc.server(ThreadPoolExecutor(2))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(traces, collector)
    metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(metrics, collector)
    endpoint = f"http://127.0.0.1:{collector.add_insecure_port('127.0.0.1:0')}"
    collector.start()
    port = free_port()
    flags = ["--otlp-endpoint", endpoint, "--otlp-interval-s", "0.5", "--trace-ratio", "0"]
    flags += ["--metrics-port", str(port)]
    with Server(flags=flags, env={"OTEL_BSP_SCHEDULE_DELAY": "100"}) as server:
        with server.client(timeout=60) as client:
            client.user("marigold").remember("I like lanterns.", learn="wait")
            with pytest.raises(NotFoundError):
                client.user("marigold").message("lanterns")
        server.traces, server.metrics, server.metrics_port = traces, metrics, port
        yield server
    collector.stop(None)


def scrape(server):
    text = fetch(f"http://127.0.0.1:{server.metrics_port}/metrics")
    assert "marigold" not in text and "lantern" not in text
    return [s for family in text_string_to_metric_families(text) for s in family.samples]


async def test_a_callers_trace_goes_on_through_router_and_shard_unless_it_is_not_sampled(watched):
    def spans():
        resources = [each for sent in watched.traces.requests for each in sent.resource_spans]
        return [span for each in resources for scope in each.scope_spans for span in scope.spans]

    unsampled = TracerProvider(sampling.ALWAYS_OFF).get_tracer("agent")
    with unsampled.start_as_current_span("unseen"), watched.client() as client:
        client.user("marigold").profile()
    with TracerProvider().get_tracer("agent").start_as_current_span("turn") as turn:
        with watched.client() as client, pytest.raises(NotFoundError):
            client.user("marigold").message("lanterns")
        async with watched.async_client() as client:
            await client.user("marigold").recall("lanterns", strict=True)
    until(lambda: len(spans()) >= 4)

    by_name, caller = {span.name: span for span in spans()}, turn.get_span_context()
    assert len(spans()) == 4
    for method in ("GetMessage", "Recall"):
        router, shard = by_name[f"router {method}"], by_name[f"shard {method}"]
        assert int.from_bytes(router.trace_id) == int.from_bytes(shard.trace_id) == caller.trace_id
        assert int.from_bytes(router.parent_span_id) == caller.span_id
        assert shard.parent_span_id == router.span_id
    assert by_name["shard GetMessage"].status.message == "NOT_FOUND"
    assert not re.search("marigold|lantern", str(watched.traces.requests))


def test_a_scrape_shows_rate_errors_latency_and_the_shards_figures(watched):
    samples = scrape(watched)

    def value(name, **labels):
        (found,) = (s for s in samples if s.name == name and labels.items() <= s.labels.items())
        return found.value

    assert value("memshard_calls_total", method="Remember") == 1
    assert value("memshard_calls_within_total", method="Remember", le="+Inf") == 1
    assert value("memshard_call_seconds_total", method="Remember") > 0
    assert value("memshard_call_errors_total", method="GetMessage", reason="NOT_FOUND") >= 1
    assert value("memshard_jobs_done_total", shard="shard-0") >= 1
    assert value("memshard_cache_scopes", shard="shard-0") == 1
    for name in ("review_queue_scopes", "cached_shared_scopes", "model_prompt_tokens_total"):
        assert value(f"memshard_{name}", shard="shard-0") == 0


def test_every_alert_rule_reads_metrics_that_exist(watched):
    groups = yaml.safe_load(ALERTS.read_text())["groups"]
    expressions = " ".join(rule["expr"] for group in groups for rule in group["rules"])
    used = set(re.findall(r"memshard_\w+", expressions))
    assert used and used <= {sample.name for sample in scrape(watched)}


def test_router_and_shard_both_push_metrics_over_otlp(watched):
    def pushed():
        return {
            (attribute.value.string_value, metric.name)
            for sent in watched.metrics.requests
            for each in sent.resource_metrics
            for attribute in each.resource.attributes
            for scope in each.scope_metrics
            for metric in scope.metrics
        }

    wanted = {("memshard-router", "memshard_calls"), ("memshard-shard", "memshard_cache_bytes")}
    until(lambda: wanted <= pushed())
    assert not re.search("marigold|lantern", str(watched.metrics.requests))


def test_a_logged_exception_shows_its_type_and_place_but_not_its_message():
    private = "mari" + "gold"
    try:
        raise KeyError(private)
    except KeyError as error:
        record = logging.makeLogRecord({"msg": "failed", "exc_info": (KeyError, error, None)})
    line = JsonFormatter("shard-0").format(record)
    assert json.loads(line)["error"] == "KeyError" and "test_a_logged_exception" in line
    assert private not in line
