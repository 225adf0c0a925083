"""Assess a running server through the SDK: old facts, updates, relevance and latency.

    python -m memshard.loadtest.assessment [--address HOST:PORT]

It writes invented users under fresh ids, and erases them afterwards. It exits with 1 if a figure
is past its limit, and with 2 if the server cannot be used.
"""

import argparse
import itertools
import json
import math
import statistics
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from memshard.client.clients import Client, Memory
from memshard.client.results import Recall
from memshard.loadtest.assessment_histories import (
    UNRELATED_QUESTIONS,
    History,
    Probe,
    invent_history,
)
from memshard.protos.errors import MemshardError

Samples = dict[str, list[float]]

_FLOORS = {
    "three-week-old answer is in the context": 0.9,
    "update: only the new value is a current fact": 0.9,
    "update: the context has the new value, and the old only as outdated": 0.9,
    "relevance: a question's best message or best fact is on its topic": 0.8,
    "relevance: recalled messages that are on the question's topic": None,
    "relevance: an unrelated question recalls no message": 0.8,
    "relevance: stored ratings that say helpful": None,
}
_OLD, _CURRENT, _MARKED, _BEST, _ON_TOPIC, _QUIET, _RATED = _FLOORS
# Each is a whole call from the SDK, so it bounds the layer's own time from above.
_CEILINGS_MS = {
    "p95 ms: whole recall": 200,
    "p95 ms: two-hop graph walk": 40,
    "p95 ms: keyword and vector recall": 50,
    "p95 ms: profile": 5,
}
_MOST_RATED_SCOPES = 1000
_MOST_RATINGS = 100_000


class Figure(NamedTuple):
    name: str
    value: float
    samples: int
    limit: float | None
    passed: bool


def assess(client: Client, users: int, seed: int, ceiling_factor: float) -> list[Figure]:
    samples: Samples = defaultdict(list)
    scopes = itertools.islice(client.scopes(), _MOST_RATED_SCOPES)
    ratings = (float(rating.helpful) for scope in scopes for rating in scope.ratings())
    samples[_RATED] += itertools.islice(ratings, _MOST_RATINGS)
    run = uuid.uuid4().hex[:12]
    for number in range(users):
        user = client.user(f"assessment-{run}-{number}")
        history = invent_history(f"{seed}/{number}", datetime.now(UTC))
        try:
            user.remember(history.turns, learn="wait", timeout=600)
            _judge_answers(user, history, samples)
            _time_calls(user, history, samples)
        finally:
            user.erase()
    figures = []
    for name, floor in _FLOORS.items():
        if shares := samples[name]:
            share = statistics.fmean(shares)
            figures.append(Figure(name, share, len(shares), floor, share >= (floor or 0)))
    for name, ceiling in _CEILINGS_MS.items():
        times, limit = sorted(samples[name]), ceiling * ceiling_factor
        p95 = times[math.ceil(0.95 * len(times)) - 1]
        figures.append(Figure(name, p95, len(times), limit, p95 <= limit))
    return figures


def _judge_answers(user: Memory, history: History, samples: Samples) -> None:
    current = " | ".join(fact.object for fact in user.facts()).lower()
    for probe in (*history.lasting, *history.changed):
        found = user.recall(probe.question, strict=True)
        if probe.outdated:
            only_new = probe.answer.lower() in current and probe.outdated.lower() not in current
            samples[_CURRENT].append(only_new)
            samples[_MARKED].append(_is_up_to_date(found.text, probe))
        else:
            samples[_OLD].append(probe.answer.lower() in found.text.lower())
        samples[_BEST].append(_best_is_on_topic(found, history, probe))
        samples[_ON_TOPIC] += (history.topics[each.id] == probe.topic for each in found.messages)
    for question in UNRELATED_QUESTIONS:
        samples[_QUIET].append(not user.recall(question, strict=True).messages)


def _is_up_to_date(text: str, probe: Probe) -> bool:
    old_lines = [line for line in text.lower().splitlines() if probe.outdated.lower() in line]
    return probe.answer.lower() in text.lower() and all("(outdated" in line for line in old_lines)


def _best_is_on_topic(found: Recall, history: History, probe: Probe) -> bool:
    ids = [message.id for message in found.messages[:1]]
    ids += [source.message_id for fact in found.facts[:1] for source in fact.sources]
    return any(history.topics[id] == probe.topic for id in ids)


def _time_calls(user: Memory, history: History, samples: Samples) -> None:
    calls: Sequence[Callable[[str], object]] = (
        lambda question: user.recall(question, strict=True).text,
        lambda _: user.walk(hops=2),
        lambda question: user.recall(question, graph=False, strict=True).text,
        lambda _: user.profile().narrative,
    )
    for probe in (*history.lasting, *history.changed):
        for name, call in zip(_CEILINGS_MS, calls, strict=True):
            started = time.perf_counter()
            call(probe.question)
            samples[name].append((time.perf_counter() - started) * 1000)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("--address", help="the router (default: $MEMSHARD_ADDRESS or this machine)")
    parser.add_argument("--users", type=int, default=30, help="histories to invent (default: 30)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--ceiling-factor", type=float, default=1, help="multiplies the latency ceilings"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    args = parser.parse_args(arguments)
    if args.users < 1:
        parser.error("--users must be at least 1")
    try:
        with Client(args.address) as client:
            figures = assess(client, args.users, args.seed, args.ceiling_factor)
    except MemshardError as error:
        print(f"The assessment stopped: {error}", file=sys.stderr)
        return 2
    if args.json:
        print(json.dumps([figure._asdict() for figure in figures], indent=2))
    else:
        for name, value, samples, limit, passed in figures:
            verdict = "" if limit is None else f"{'ok' if passed else 'FAILED'} (limit {limit:g})"
            print(f"{name:<70}{value:>8.2f}  n={samples:<7}{verdict}".rstrip())
    return 0 if all(figure.passed for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
