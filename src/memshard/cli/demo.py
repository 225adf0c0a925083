"""Start a temporary cluster, tell it a short history, and show what an agent would be told."""

import argparse
import statistics
import textwrap
import time

from memshard.testing import Server

HISTORY = (
    ("2025-01-12T09:30", "Hi, I'm Ana. I live in Ghent and I work at Harbor Labs."),
    ("2025-02-03T18:10", "My sister Mia has a dog called Rex. Rex is allergic to chicken."),
    ("2025-03-20T21:45", "I've been in a conflict with my manager for weeks."),
    ("2025-04-02T08:15", "Big news: I moved to Porto yesterday!"),
)
QUESTIONS = (
    "Where do I live?",
    "What should I buy for my sister's dog?",
    "Why can't I sleep?",
)
_TIMED_RECALLS = 200


def configure(parser: argparse.ArgumentParser) -> None:
    """The demo has no options."""


def run(args: argparse.Namespace) -> int:
    print("Starting a router and two shards in a temporary directory...", flush=True)
    with Server(shards=2) as server, server.client() as client:
        ana = client.user("ana")
        print("\nAna says, over three months:")
        for at, text in HISTORY:
            ana.remember(text, at=at, conversation=at[:10], learn="wait")
            print(f"  {at[:10]}  {text}")

        print("\nHer city has changed, and memshard kept the history:")
        for fact in ana.facts(predicate="lives_in", history=True):
            print(f"  {fact.object:<6} from {fact.valid_from:%Y-%m-%d}, {fact.state}")

        for question in QUESTIONS:
            print(f'\nShe asks "{question}" The agent is told:')
            print(textwrap.indent(ana.recall(question, strict=True).text, "  "))

        times_ms = []
        for index in range(_TIMED_RECALLS):
            started = time.perf_counter()
            ana.recall(QUESTIONS[index % len(QUESTIONS)], strict=True)
            times_ms.append(1000 * (time.perf_counter() - started))
        print(
            f"\nA recall took {statistics.median(times_ms):.2f} ms through SDK, router and shard "
            f"(median of {_TIMED_RECALLS})."
        )
    return 0
