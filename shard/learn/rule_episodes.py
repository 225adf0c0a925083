"""An episode is proposed only for what did happen or is going on, to the speaker or their own."""

import re
from datetime import timedelta

from memshard.shard.learn.proposals import ProposedEpisode
from memshard.shard.learn.rule_book import Rule, Words
from memshard.shard.learn.rule_claims import Claim
from memshard.shard.memory.themes import Themes

_LONGEST_SUMMARY = 240
_LONG_AGO = timedelta(days=730)
_IN_PASSING = frozenset({"before", "where", "which"})
_CHILDHOOD = re.compile(r" (?:when i was|as a (?:kid|child|teenager)|(?:many|long) (?:years )?ago)")


def episode_of(claim: Claim, rule: Rule, words: Words, themes: Themes) -> ProposedEpisode | None:
    verb, turn = claim.verb, claim.turn
    if claim.sentence.word(claim.subject - 1) in _IN_PASSING:
        return None
    if verb.denied:
        if rule.resolved or rule.episode == "event" or not claim.is_over():
            return None
    elif not _fits_tense(claim, rule):
        return None
    resolved = rule.resolved or verb.denied
    at = claim.date(words)
    kind = rule.episode
    if not resolved and verb.tense == "past":
        long_ago = at is not None and turn.at - at > _LONG_AGO
        if long_ago or _CHILDHOOD.search(claim.sentence.text_from(0)):
            # A loss long ago is part of a life, not something to raise in every conversation.
            kind = "event"
    said = quote = claim.quote()
    if len(quote) > _LONGEST_SUMMARY:
        said = " ".join(claim.sentence.tokens[claim.subject :])
        said = re.sub(r" (?=[,.;:!?])", "", said)[:_LONGEST_SUMMARY]
    return ProposedEpisode(
        summary=f"{turn.speaker}: {said}",
        kind=kind,
        themes=tuple(dict.fromkeys((*rule.themes, *themes.of(said)))),
        confidence=round(rule.confidence * claim.sure, 2),
        message_id=turn.id,
        quote=quote,
        grave=rule.grave and kind == rule.episode,
        resolved=resolved,
        at=at,
    )


def _fits_tense(claim: Claim, rule: Rule) -> bool:
    tense = claim.verb.tense
    if not claim.verb.lemma or tense == "perfect":
        return True
    if rule.when == "any":
        return tense != "used to"
    return tense == ("past" if rule.when == "event" else "present")
