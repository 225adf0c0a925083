"""The scripted model, and the entries that its answers are made of."""

from memshard.loadtest.scripted_model import (
    USAGE,
    Request,
    Response,
    ScriptedModel,
    answer,
    fails,
    says,
)

__all__ = [
    "USAGE",
    "Request",
    "Response",
    "ScriptedModel",
    "answer",
    "episode",
    "fact",
    "fails",
    "retraction",
    "says",
]


def fact(predicate, object, quote, **more):
    stated = {"subject": "I", "predicate": predicate, "object": object}
    return {**stated, "quote": quote, "confidence": 0.9, **more}


def retraction(id, quote):
    return {"fact": id, "quote": quote, "confidence": 0.9}


def episode(summary, quote, **more):
    return {"summary": summary, "quote": quote, "confidence": 0.9, **more}
