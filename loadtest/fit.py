"""Fit the ranking weights, and measure what each signal adds.

Only the first five LoCoMo conversations and LongMemEval take part in a fit. The LongMemEval
figures are cross-validated: each question is ranked by weights fitted without it.
"""

import argparse
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from memshard.loadtest import datasets
from memshard.loadtest.datasets import Question, Scope
from memshard.shard.recall.lexicon import Lexicon
from memshard.shard.recall.message_index import MessageIndex
from memshard.shard.recall.weights import CONTEXT, FACTORS

Numbers = NDArray[np.float64]

_MATCHES = ("keywords", "meaning", *CONTEXT)
_SIGNALS = (*_MATCHES, *FACTORS)
_FOLDS = 5
_LONGMEMEVAL_SHARE = 0.3
# The loss asks evidence to outweigh a part of its rivals, as a place in the top ten is enough.
_RIVALS_SHARE = 0.25
_SHRINKAGE = 0.02
# Whatever a benchmark rewards, no kind of message may be buried or always win.
_FACTOR_RANGE = (0.5, 2.0)
# Keeps the logarithm of a match finite.
_OFFSET = 0.05
_RANKED = 100


@dataclass(frozen=True)
class Example:
    question: Question
    ids: list[str]
    conversations: list[str]
    signals: NDArray[np.float32]  # a row for each of _SIGNALS, a column for each message

    @property
    def evidence(self) -> list[int]:
        return [at for at, id in enumerate(self.ids) if id in self.question.evidence]


def examples(lexicon: Lexicon, scopes: Sequence[Scope]) -> Iterator[Example]:
    for scope in scopes:
        index = MessageIndex(lexicon)
        conversation_of = scope.conversation_of
        ids, conversations = list(conversation_of), list(conversation_of.values())
        for message, conversation in zip(scope.messages, conversations, strict=True):
            index.add(
                message["content"],
                role=message["role"],
                speaker=message.get("name", ""),
                conversation=conversation,
                at=message["at"],
            )
        for question in scope.questions:
            found = index.signals(lexicon.query(question.text), now=question.asked_at.timestamp())
            signals = np.zeros((len(_SIGNALS), len(ids)), np.float32)
            for name, values in (found.matches | found.factors).items():
                if name in _SIGNALS:
                    signals[_SIGNALS.index(name)] = values[: len(ids)]
            yield Example(question, ids, conversations, signals)


def fit(
    locomo: Sequence[Example], longmemeval: Sequence[Example], without: Collection[str] = ()
) -> Numbers:
    """A weight for each of _SIGNALS, by a softmax loss over each question's messages."""
    shares = [(1 - _LONGMEMEVAL_SHARE) / len(locomo)] * len(locomo)
    shares += [_LONGMEMEVAL_SHARE / len(longmemeval)] * len(longmemeval)
    loss = Loss([*locomo, *longmemeval], shares)
    # Parameters are logarithms. The last is the softmax's sharpness, which no ranking needs.
    ranges = [(1.0, 1.0)] * 2 + [(1e-3, 4.0)] * len(CONTEXT) + [_FACTOR_RANGE] * len(FACTORS)
    for name in without:
        ranges[_SIGNALS.index(name)] = (1e-9, 1e-9) if name in _MATCHES else (1.0, 1.0)
    start = np.log([1.0] * 2 + [0.3] * len(CONTEXT) + [1.0] * len(FACTORS) + [4.0])
    bounds = np.log([*ranges, (1.0, 20.0)])
    fitted = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6)
    weights: Numbers = np.exp(fitted.x[:-1])
    return weights


class Loss:
    def __init__(self, batch: Sequence[Example], shares: Sequence[float]) -> None:
        signals = np.concatenate([example.signals for example in batch], axis=1)
        self._matches, self._factors = np.split(signals, [len(_MATCHES)])
        self._sizes = np.array([len(example.ids) for example in batch])
        self._starts = self._sizes.cumsum() - self._sizes
        evidence = [example.evidence for example in batch]
        counts = [len(positions) for positions in evidence]
        self._owner = np.arange(len(batch)).repeat(counts)
        self._evidence = np.concatenate(evidence).astype(np.intp) + self._starts[self._owner]
        self._shares = (np.array(shares) / np.maximum(counts, 1))[self._owner]

    def __call__(self, parameters: Numbers) -> tuple[float, Numbers]:
        """The loss and its gradient."""
        logs = parameters.astype(np.float32)
        weights, log_factors = np.exp(logs[: len(_MATCHES)]), logs[len(_MATCHES) : -1]
        sharpness = np.exp(logs[-1])
        match = weights @ self._matches + _OFFSET
        logits = sharpness * (np.log(match) + log_factors @ self._factors)

        peaks = np.maximum.reduceat(logits, self._starts).repeat(self._sizes)
        odds = np.exp(logits - peaks, dtype=np.float64)
        wanted = odds[self._evidence]
        odds[self._evidence] = 0
        rivals = np.add.reduceat(odds, self._starts)[self._owner] * _RIVALS_SHARE
        loss = self._shares @ np.log1p(rivals / wanted) + _SHRINKAGE * log_factors @ log_factors

        pull = self._shares / (rivals + wanted)
        slope = odds * np.bincount(self._owner, pull, len(self._sizes)).repeat(self._sizes)
        slope *= _RIVALS_SHARE
        slope[self._evidence] = -pull * rivals
        slope = slope.astype(np.float32)
        gradient = (
            sharpness * weights * (self._matches @ (slope / match)),
            sharpness * (self._factors @ slope) + 2 * _SHRINKAGE * log_factors,
            [logits @ slope],
        )
        return float(loss), np.concatenate(gradient, dtype=np.float64)


def marks(example: Example, weights: Numbers) -> tuple[float, float, float]:
    """Recall@10 (NaN if unlabelled), all conversations in the top five, and reciprocal rank."""
    matches, factors = np.split(example.signals, [len(_MATCHES)])
    boosts = np.exp(np.log(weights[len(_MATCHES) :]) @ factors)
    ranked = np.argsort(weights[: len(_MATCHES)] @ matches * boosts)[::-1][:_RANKED]
    question, top_ten = example.question, [example.ids[at] for at in ranked[:10]]
    places = np.isin(ranked, example.evidence).nonzero()[0] + 1
    return (
        datasets.evidence_share(question, top_ten) if question.evidence else np.nan,
        datasets.has_all_conversations(question, [example.conversations[at] for at in ranked]),
        1 / places[0] if len(places) else 0,
    )


def _table_row(
    title: str,
    tuning: list[Example],
    held_out: list[Example],
    longmemeval: list[Example],
    without: Collection[str],
) -> str:
    weights = fit(tuning, longmemeval, without)
    unseen = []
    for fold in range(_FOLDS):
        others = [each for at, each in enumerate(longmemeval) if at % _FOLDS != fold]
        fold_weights = fit(tuning, others, without)
        unseen += [marks(example, fold_weights) for example in longmemeval[fold::_FOLDS]]
    tuned, held = ([marks(each, weights) for each in part] for part in (tuning, held_out))
    figures = (
        *(np.mean([recall for recall, _, _ in part]) for part in (tuned, held)),
        np.mean([reciprocal for _, _, reciprocal in tuned + held]),
        *np.nanmean(unseen, axis=0)[:2],
    )
    return f"| {title} | {' | '.join(f'{figure:.3f}' for figure in figures)} |"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m memshard.loadtest.fit", description=__doc__)
    parser.add_argument("--locomo", required=True, help="locomo10.json")
    parser.add_argument("--longmemeval", required=True, help="LongMemEval-S, as .json or .json.gz")
    parser.add_argument("--ablate", action="store_true", help="also refit without each signal")
    flags = parser.parse_args(arguments)

    lexicon = Lexicon.load()
    scopes = datasets.locomo(flags.locomo)
    tuning = list(examples(lexicon, scopes[: datasets.LOCOMO_TUNING_SCOPES]))
    held_out = list(examples(lexicon, scopes[datasets.LOCOMO_TUNING_SCOPES :]))
    longmemeval = list(examples(lexicon, datasets.longmemeval(flags.longmemeval)))

    weights = dict(zip(_SIGNALS, fit(tuning, longmemeval), strict=True))
    for title, names in (("CONTEXT", CONTEXT), ("FACTORS", FACTORS)):
        print(f"{title} = {{", *(f'    "{n}": {weights[n]:.2f},' for n in names), "}\n", sep="\n")
    print("| Signals | LoCoMo tuned | held out | MRR | LongMemEval turns | conversations |")
    print("|---|---|---|---|---|---|")
    print(_table_row("All", tuning, held_out, longmemeval, ()), flush=True)
    if flags.ablate:
        removals: dict[str, Collection[str]] = {"Keywords alone": _SIGNALS[1:]}
        removals |= {"Keywords and meaning alone": _SIGNALS[2:]}
        removals |= {"Without any context": CONTEXT, "Without any factor": FACTORS}
        removals |= {f"Without `{name}`": (name,) for name in _SIGNALS[2:]}
        for title, without in removals.items():
            print(_table_row(title, tuning, held_out, longmemeval, without), flush=True)


if __name__ == "__main__":
    main()
