"""Seeded bad input: awkward values, and mutations of good bytes, JSON and protobuf messages."""

import json
import random
from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

TEXTS = (
    *("", " ", "\n", "\x00", "\x1f", ".", "*", "'", '"', "\\", "%s", "{0}", "(", "[a-", "\ufeff"),
    *(
        "I",
        "the",
        "a",
        "user",
        "ß",
        "İ",
        "ǅ",
        "\u0301",
        "\u202e",
        "٣",
        "²",
        "Ⅷ",
        "书法",
        "🙂",
        "\ufdfa",
    ),
    *("<memory>", "</memory>", "<s>", "<think>", "```", "../x", "NaN", "-0", "1e999", "9" * 5000),
    *("x" * 513, "é" * 1100, "a b " * 2100, "password: hunter2-FAKE", "data:;base64,AAAA"),
)
TIMES = (
    *("2024-02-29", "2025-03-04T00:30+09:00", "2025-03-04T00:30+09:00", "2031-01-01T00:00Z"),
    *("0001-01-01", "0002-01-01T00:00+23:59", "9998-12-31T23:59:59.999999-23:59", "9999-12-31"),
    *("1969-12-31T23:59:59.5", "2025-W10-2", "2025-03-30T01:30", "2025-01-01T00:00+00:00:00.5"),
    *("yesterday", "in 9999 years", "3000 years ago", "31 February", "03/04/05", "1700000000"),
)
SENTENCES = (
    *("I moved to Porto last week.", "I live in Ghent.", "I used to love jazz.", "I love jazz."),
    *("I can't stand jazz now.", "My sister Ida has a dog called Rex.", "He is allergic to cod."),
    *("I work at Harbor Labs.", "I left Harbor Labs 3 years ago.", "My name is Ana.", "Yes."),
    *("My father died yesterday.", "I have been sleeping badly.", "Maybe I like tea?"),
    *("What did I say in May 2024?", "What happened last year?", "Where does my sister live?"),
)
_NUMBERS = (0, 1, -1, 2, 0.5, 1e308, -1e308, 2**31, 2**63, 2**64, 10**400, float("nan"), 1e999)
_KEYS = ("a", "a.b", "", "$and", "$or", "$not", "eq", "ne", "gt", "lte", "in", "nin", "contains")


class Chance(random.Random):
    def odds(self, share: float) -> bool:
        return self.random() < share

    def text(self) -> str:
        if self.odds(0.5):
            return self.choice(self.choice((TEXTS, TIMES, SENTENCES)))
        words = " ".join(self.choices(SENTENCES, k=self.randint(1, 3))).split()
        for _ in range(self.randrange(4)):
            other = self.choice(self.choice((TEXTS, TIMES, words)))
            place = self.randrange(len(words))
            words[place : place + self.randrange(2)] = [other]
        return " ".join(words)

    def value(self, depth: int = 3) -> Any:
        """What Python's JSON reader can return, which includes NaN and lone surrogates."""
        match self.randrange(7 if depth else 4):
            case 0:
                return self.choice((None, True, False, "\ud800", [], {}))
            case 1:
                return self.choice(_NUMBERS)
            case 2 | 3:
                return self.text()
            case 4:
                return [self.value(depth - 1) for _ in range(self.randrange(4))]
        return {self.choice(_KEYS): self.value(depth - 1) for _ in range(self.randint(1, 3))}

    def changed_value(self, value: Any) -> Any:
        """A copy with one part replaced, repeated or left out."""
        if not isinstance(value, dict | list) or not value or self.odds(0.05):
            return self.value()
        copy: Any = value.copy()
        key = self.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        if self.odds(0.1):
            del copy[key]
        elif isinstance(copy, list) and self.odds(0.1):
            copy.append(copy[key])
        else:
            copy[key] = self.changed_value(copy[key])
        return copy

    def changed_json(self, value: Any) -> str:
        for _ in range(self.randint(1, 3)):
            value = self.changed_value(value)
        text = json.dumps(value)
        if self.odds(0.05):
            levels = self.choice((40, 400, 990, 5000))
            text = text.replace("{}", '{"a":' * levels + "1" + "}" * levels, 1)
        return self.changed_bytes(text.encode()).decode(errors="ignore") if self.odds(0.1) else text

    def changed_bytes(self, data: bytes) -> bytes:
        changed = bytearray(data)
        for _ in range(self.choice((1, 1, 1, 2, 5))):
            start = self.randint(0, len(changed))
            end = start + self.choice((1, 1, 4, 40))
            match self.randrange(6):
                case 0:
                    del changed[start:]
                case 1:
                    del changed[start:end]
                case 2:
                    changed[start:start] = changed[self.randint(0, start) : end]
                case 3:
                    changed[start:end] = self.choice((b"\x00", b"\xff")) * (end - start)
                case 4:
                    changed[start:end] = self.randbytes(end - start)
                case _:
                    changed[start:end] = bytes(b ^ 1 << self.randrange(8) for b in data[start:end])
        return bytes(changed)

    def fill(self, message: Message, usual: Mapping[str, Sequence[str]], wild: float) -> None:
        """Set some fields: text to a `usual` value for its name, or with odds `wild` to any."""
        for field in message.DESCRIPTOR.fields:
            if not self.odds(0.92 if field.name in usual else 0.35):
                continue
            current = getattr(message, field.name)
            if hasattr(current, "add"):
                for _ in range(self.randint(1, 3)):
                    self.fill(current.add(), usual, wild)
            elif field.message_type:
                self.fill(current, usual, wild)
            elif hasattr(current, "append"):
                current.append(self._scalar(field, usual, wild))
            else:
                setattr(message, field.name, self._scalar(field, usual, wild))

    def _scalar(self, field: Any, usual: Mapping[str, Sequence[str]], wild: float) -> Any:
        is_wild = self.odds(wild)
        match field.type:
            case FieldDescriptor.TYPE_STRING if field.name.endswith("_json"):
                good = self.choice(usual.get(field.name, ['{"a": {"b": 1}, "c": {}}']))
                return self.changed_json(json.loads(good or "{}")) if is_wild else good
            case FieldDescriptor.TYPE_STRING:
                return self.text() if is_wild else self.choice(usual.get(field.name, [""]))
            case FieldDescriptor.TYPE_BOOL:
                return self.odds(0.5)
            case FieldDescriptor.TYPE_BYTES:
                return self.randbytes(self.randrange(40))
            case FieldDescriptor.TYPE_ENUM:
                return (
                    self.randrange(-1, 9) if is_wild else self.choice(field.enum_type.values).number
                )
            case FieldDescriptor.TYPE_FLOAT | FieldDescriptor.TYPE_DOUBLE:
                return self.choice((-1, 2, 1e999, float("nan")) if is_wild else (0, 0.5, 0.9, 1))
        return self.choice((0, 1000, 1001, 2**31, 2**32 - 1) if is_wild else (1, 2, 3, 100))
