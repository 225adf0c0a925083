"""Measures what a server learns from talk, through the SDK. No label ever reaches a message.

    python -m memshard.loadtest.extraction memora memora_weekly.jsonl.gz
    python -m memshard.loadtest.extraction sample locomo10.json --seed 1 > sample.jsonl

Memora: geniesinc/Memora, Apache-2.0. LoCoMo: Maharana et al., CC BY-NC 4.0.
"""

import argparse
import gzip
import json
import random
import sys
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from tqdm import tqdm

from memshard.client.clients import Client
from memshard.loadtest import datasets
from memshard.testing import Server

# The rules were developed on this many personas, the first in alphabetical order.
DEVELOPMENT_PERSONAS = 5
_PREDICATES = {"like": ("likes", "prefers", "favorite"), "dislike": ("dislikes",)}
_PATIENCE_S = 300


def memora(client: Client, path: Path) -> dict[str, Counter[str]]:
    """Counts for the personas that the rules were developed on, for the others, and for all."""
    dialogues: dict[str, list[dict[str, Any]]] = defaultdict(list)
    with gzip.open(path, "rt", encoding="utf-8") as file:
        for dialogue in map(json.loads, file):
            dialogues[dialogue["persona"]].append(dialogue)
    counts = [_persona(client, dialogues[name]) for name in tqdm(sorted(dialogues), disable=None)]
    parts = {
        "development": counts[:DEVELOPMENT_PERSONAS],
        "held out": counts[DEVELOPMENT_PERSONAS:],
        "all": counts,
    }
    return {name: sum(part, Counter()) for name, part in parts.items()}


def sample(client: Client, path: Path, size: int, seed: int) -> tuple[list[dict[str, Any]], int]:
    """A random choice of the facts accepted from LoCoMo, and how many there were."""
    accepted = []
    for source in tqdm(datasets.locomo(path), disable=None):
        with _scratch_user(client) as user:
            for name, messages in source.conversations.items():
                user.remember(messages, conversation=name, learn="wait")
            speakers = {message["id"]: message["name"] for message in source.messages}
            for fact in user.facts(history=True):
                first = fact.sources[0]
                accepted.append(
                    {
                        "conversation": source.id,
                        "message": first.message_id,
                        "speaker": speakers[first.message_id],
                        "fact": [fact.subject, fact.predicate, fact.object],
                        "state": fact.state,
                        "quote": first.quote,
                    }
                )
    # Ids and listing order differ from run to run; the draw must not.
    accepted.sort(key=json.dumps)
    return random.Random(seed).sample(accepted, min(size, len(accepted))), len(accepted)


def _persona(client: Client, dialogues: Iterable[dict[str, Any]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    with _scratch_user(client) as user:
        for minute, dialogue in enumerate(dialogues):
            at = datetime.fromisoformat(dialogue["date"]) + timedelta(minutes=minute)
            turns = [
                {
                    "role": "user" if turn["speaker"] == "user_agent" else "assistant",
                    "content": turn["message"],
                }
                for turn in dialogue["conversation"]
            ]
            user.remember(turns, conversation=str(dialogue["session_id"]), at=at, learn="wait")
            if dialogue["session_type"] == "preference":
                held = [(fact.predicate, fact.object) for fact in user.facts(subject=user.id)]
                counts += _score(dialogue["operation"], dialogue["operation_details"], held)
    return counts


def _score(operation: str, details: dict[str, str], held: list[tuple[str, str]]) -> Counter[str]:
    def holds(item: str, polarity: str) -> bool:
        return any(
            predicate in _PREDICATES[polarity] and item.casefold() in object.casefold()
            for predicate, object in held
        )

    item, polarity = details["item"], details["preference"]
    counts: Counter[str] = Counter()
    if operation != "delete":
        counts.update(stated=1, learned=int(holds(item, polarity)))
    if operation != "add":
        old = details.get("old_item", item), details.get("old_preference", polarity)
        counts.update(changed=1, stale=int(holds(*old)))
    return counts


@contextmanager
def _scratch_user(client: Client) -> Iterator[Any]:
    user = client.user(f"extraction-{uuid.uuid4().hex}")
    try:
        yield user
    finally:
        user.erase()


@contextmanager
def _connected(address: str | None) -> Iterator[Client]:
    if address:
        with Client(address, timeout=_PATIENCE_S) as client:
            yield client
    else:
        with Server() as server, server.client(timeout=_PATIENCE_S) as client:
            yield client


def _share(counts: Counter[str], part: str, whole: str) -> str:
    return f"{part} {counts[part]}/{counts[whole]} ({counts[part] / max(counts[whole], 1):.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=("memora", "sample"))
    parser.add_argument("path", type=Path, help="the data set, in its published format")
    parser.add_argument("--address", help="a running server; without it, one is started")
    parser.add_argument("--size", type=int, default=200, help="facts to draw")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if not args.path.is_file():
        parser.error(f"{args.path} is not a file")
    with _connected(args.address) as client:
        if args.measure == "memora":
            for name, counts in memora(client, args.path).items():
                learned = _share(counts, "learned", "stated")
                print(f"{name:12} {learned}  {_share(counts, 'stale', 'changed')}")
        else:
            drawn, total = sample(client, args.path, args.size, args.seed)
            for fact in drawn:
                print(json.dumps(fact, ensure_ascii=False))
            print(f"drew {len(drawn)} of {total} accepted facts", file=sys.stderr)


if __name__ == "__main__":
    main()
