"""Public benchmarks, read in their published formats. No label ever reaches a message.

LoCoMo: Maharana et al., snap-research/locomo, CC BY-NC 4.0.
LongMemEval: Wu et al., xiaowu0162/LongMemEval, MIT.
"""

import gzip
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

# Weights are fitted on this many LoCoMo conversations; the rest are held out.
LOCOMO_TUNING_SCOPES = 5
# Category 5 holds questions that the conversation does not answer.
_LOCOMO_CATEGORIES = (1, 2, 3, 4)


@dataclass(frozen=True)
class Question:
    text: str
    kind: str
    asked_at: datetime
    evidence: frozenset[str]  # message ids; a few LongMemEval questions have none
    evidence_conversations: frozenset[str]


@dataclass(frozen=True)
class Scope:
    id: str
    # Conversation id to its messages, each ready for `remember`: id, role, content, at, name.
    conversations: dict[str, list[dict[str, Any]]]
    questions: list[Question]

    @property
    def messages(self) -> list[dict[str, Any]]:
        return [message for messages in self.conversations.values() for message in messages]

    @property
    def conversation_of(self) -> dict[str, str]:
        """Message id to conversation id."""
        return {m["id"]: name for name, messages in self.conversations.items() for m in messages}


def locomo(path: str | Path) -> list[Scope]:
    return [_locomo_scope(sample) for sample in _read(path)]


def longmemeval(path: str | Path) -> list[Scope]:
    """One scope a question, without the questions that have no answer."""
    return [_longmemeval_scope(e) for e in _read(path) if not e["question_id"].endswith("_abs")]


def evidence_share(question: Question, found_ids: Sequence[str]) -> float:
    return len(question.evidence.intersection(found_ids)) / len(question.evidence)


def has_all_conversations(question: Question, ranked_conversations: Sequence[str]) -> bool:
    """Whether every evidence conversation is among the first five distinct ones."""
    return question.evidence_conversations <= set(list(dict.fromkeys(ranked_conversations))[:5])


def _read(path: str | Path) -> Any:
    with (gzip.open if Path(path).suffix == ".gz" else open)(path, "rb") as file:
        return json.load(file)


def _locomo_scope(sample: dict[str, Any]) -> Scope:
    source = sample["conversation"]
    conversations = {}
    for name in filter(re.compile(r"session_\d+").fullmatch, source):
        at = _utc(source[f"{name}_date_time"], "%I:%M %p on %d %B, %Y")
        conversations[name] = [_locomo_message(turn, at) for turn in source[name]]
    scope = Scope(sample["sample_id"], conversations, [])
    conversation_of = scope.conversation_of
    last_at = max(message["at"] for message in scope.messages)
    for entry in sample["qa"]:
        cited = re.findall(r"D\d+:\d+", " ".join(entry["evidence"]))
        evidence = frozenset(cited).intersection(conversation_of)
        if entry["category"] in _LOCOMO_CATEGORIES and evidence:
            holders = frozenset(conversation_of[turn] for turn in evidence)
            kind = f"category {entry['category']}"
            scope.questions.append(Question(entry["question"], kind, last_at, evidence, holders))
    return scope


def _locomo_message(turn: dict[str, Any], at: datetime) -> dict[str, Any]:
    caption = f" [image: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
    content = turn["text"] + caption
    return {
        "id": turn["dia_id"],
        "role": "user",
        "name": turn["speaker"],
        "content": content,
        "at": at,
    }


def _longmemeval_scope(entry: dict[str, Any]) -> Scope:
    date_format = "%Y/%m/%d (%a) %H:%M"
    conversations: dict[str, list[dict[str, Any]]] = {}
    evidence, holders = set(), set()
    haystack = zip(
        entry["haystack_session_ids"],
        entry["haystack_dates"],
        entry["haystack_sessions"],
        strict=True,
    )
    for number, (source_id, date, turns) in enumerate(haystack):
        # The source's own ids tell which conversations hold the answer.
        name, at = f"c{number}", _utc(date, date_format)
        if source_id in entry["answer_session_ids"]:
            holders.add(name)
        for index, turn in enumerate(turns):
            turn_id = f"{name}-{index}"
            message = {"id": turn_id, "role": turn["role"], "content": turn["content"], "at": at}
            conversations.setdefault(name, []).append(message)
            if turn.get("has_answer"):
                evidence.add(turn_id)
    asked_at = _utc(entry["question_date"], date_format)
    question = Question(
        entry["question"], entry["question_type"], asked_at, frozenset(evidence), frozenset(holders)
    )
    return Scope(entry["question_id"], conversations, [question])


def _utc(text: str, date_format: str) -> datetime:
    return datetime.strptime(text, date_format).replace(tzinfo=UTC)
