"""Recall quality on LoCoMo and LongMemEval, through the SDK and a real server.

Besides the rankings, it counts the evidence inside `text`, which is all that an agent sees.
"""

import asyncio
import statistics
import uuid
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from memshard.client.clients import AsyncMemory
from memshard.client.results import Recall
from memshard.loadtest import datasets
from memshard.loadtest.datasets import Question, Scope
from memshard.loadtest.harness import Report, Row, finish, flag_parser, progress, require
from memshard.loadtest.target import Target, serving

Marks = dict[str, list[float]]

TOP_TEN = "evidence recall@10"
CONVERSATIONS = "all evidence conversations in the top five"
# Enough messages to fill either budget, and to reach five conversations.
_DEEP_LIMIT = 100
_TEXT_SIZES = ((10, 1000), (10, 2000), (_DEEP_LIMIT, 1000), (_DEEP_LIMIT, 2000))


async def run(
    locomo: Sequence[Scope], longmemeval: Sequence[Scope], address: str | None, pause_s: float = 0
) -> Report:
    report = Report()
    async with serving(address) as target:
        marks = [await _measure(target, scope, pause_s) for scope in locomo]
        held_out = marks[datasets.LOCOMO_TUNING_SCOPES :]
        report.add(*_rows("LoCoMo", marks, {TOP_TEN: 0.82}))
        report.add(*_rows("LoCoMo, held out", held_out, {TOP_TEN: 0.82}))
        marks = [await _measure(target, scope, pause_s) for scope in longmemeval]
        report.add(*_rows("LongMemEval", marks, {TOP_TEN: 0.88, CONVERSATIONS: 0.92}))
    return report


async def _measure(target: Target, scope: Scope, pause_s: float) -> Marks:
    """In a user of its own, which is erased afterwards."""
    progress(f"{scope.id}: {len(scope.questions)} questions")
    user = target.client.user(f"quality-{uuid.uuid4()}")
    marks: Marks = defaultdict(list)
    try:
        conversation_of = scope.conversation_of
        turns = [turn | {"conversation": conversation_of[turn["id"]]} for turn in scope.messages]
        await user.remember(turns, learn="wait")
        await asyncio.sleep(pause_s)
        for question in scope.questions:
            for name, mark in (await _ask(user, question, conversation_of)).items():
                marks[name].append(mark)
    finally:
        await user.erase()
    return marks


async def _ask(
    user: AsyncMemory, question: Question, conversation_of: dict[str, str]
) -> dict[str, float]:
    async def recall(**options: Any) -> Recall:
        found = await user.recall(question.text, at=question.asked_at, strict=True, **options)
        require(not found.degraded, f"a recall was degraded: {found.degraded}")
        return found

    ranked = [conversation_of[message.id] for message in (await recall(limit=_DEEP_LIMIT)).messages]
    marks: dict[str, float] = {CONVERSATIONS: datasets.has_all_conversations(question, ranked)}
    if not question.evidence:
        return marks

    usual, no_graph = await recall(), await recall(graph=False)
    shown = {TOP_TEN: [message.id for message in usual.messages]}
    for limit, budget in _TEXT_SIZES:
        whole, excerpted = _in_text(await recall(limit=limit, max_tokens=budget), question)
        where = f"in {budget:,} tokens of text, limit {limit}"
        shown[f"evidence whole {where}"] = whole
        shown[f"evidence whole or excerpted {where}"] = whole + excerpted
    for name, found in (("with", usual), ("without", no_graph)):
        cited = [source.message_id for fact in found.facts for source in fact.sources]
        shown[f"evidence cited by recalled facts, {name} the graph walk"] = cited
    return marks | {name: datasets.evidence_share(question, ids) for name, ids in shown.items()}


def _in_text(found: Recall, question: Question) -> tuple[list[str], list[str]]:
    """The ids of evidence messages that `text` quotes in full, and of those that it excerpts."""
    quotes = [line.partition(': "')[2].rpartition('"')[0] for line in found.text.splitlines()]
    excerpts = [cut for quote in quotes if (cut := quote.strip("…")) and cut != quote]
    whole, excerpted = [], []
    for message in found.messages:
        if message.id in question.evidence:
            content = " ".join(str(message.content).split())
            if content in quotes:
                whole.append(message.id)
            elif any(excerpt in content for excerpt in excerpts):
                excerpted.append(message.id)
    return whole, excerpted


def _rows(title: str, scopes: Sequence[Marks], targets: dict[str, float]) -> list[Row]:
    rows = []
    for name in dict.fromkeys(name for marks in scopes for name in marks):
        values = [value for marks in scopes for value in marks[name]]
        what, mean, unit = (
            f"{title}, {name}",
            statistics.fmean(values),
            f"({len(values)} questions)",
        )
        rows.append(Row(what, mean, unit, ("at least", targets[name]) if name in targets else None))
    return rows


def main() -> None:
    parser = flag_parser("quality", __doc__)
    parser.add_argument("--address", help="of a running server; unset starts a temporary one")
    parser.add_argument("--locomo", help="locomo10.json")
    parser.add_argument("--longmemeval", help="LongMemEval-S, as .json or .json.gz")
    parser.add_argument(
        "--pause-s", type=float, default=0, help="after loading a user, for an embedder to catch up"
    )
    flags = parser.parse_args()
    if not (flags.locomo or flags.longmemeval):
        parser.error("give --locomo, --longmemeval or both")

    async def read_and_run(flags: Any) -> Report:
        locomo = datasets.locomo(flags.locomo) if flags.locomo else []
        longmemeval = datasets.longmemeval(flags.longmemeval) if flags.longmemeval else []
        return await run(locomo, longmemeval, flags.address, flags.pause_s)

    finish(read_and_run, flags)


if __name__ == "__main__":
    main()
