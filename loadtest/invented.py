"""Seeded, invented memories of any size: everyday words, and a long tail of rare names."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from memshard.client.clients import AsyncMemory
from memshard.protos import memory_pb2 as pb

MESSAGE_BYTES = 150
START = datetime(2020, 1, 1, tzinfo=UTC)

_TURNS_PER_CONVERSATION = 20
_TOPICS = (
    "bread soup noodles curry cheese oven recipe garlic pastry dinner bakery spices kettle",
    "train ferry harbour island hotel passport luggage museum coast airport village map tent",
    "guitar piano concert choir album drums melody violin festival singer record band stage",
    "meeting deadline invoice manager contract report office budget client salary project desk",
    "doctor knee sleep vitamin clinic headache therapy dentist fever bandage nurse diet pulse",
    "garden roses tomato compost hedge orchard seeds shovel greenhouse lawn pond fence weeds",
    "tennis marathon bicycle swimming coach stadium climbing skates trophy helmet league gym",
    "puppy kitten parrot horse aquarium leash rabbit saddle kennel feathers turtle barn nest",
    "novel poem library chapter essay author journal theatre painting sketch gallery camera",
    "laptop router printer keyboard battery software screen cable server backup phone tablet",
    "sofa kitchen balcony landlord curtains plumber attic mortgage carpet ladder lamp roof",
    "exam lecture teacher homework algebra campus thesis chemistry diploma tutor history class",
)
_QUALITIES = "old new cheap lovely noisy tiny heavy bright strange famous broken quiet warm rare"
_DEEDS = "found bought fixed missed shared borrowed praised ordered cleaned sold planned chose"
_SYLLABLES = "ka lo mi ren tu vas bel dor fin gal hu jor nes pa quil ri sa tem ul wen"
_PREDICATES = ("likes", "owns", "uses", "visited", "works_on", "member_of")


class Inventor:
    def __init__(self, seed: int = 0) -> None:
        self._random = random.Random(seed)
        self._topics = [topic.split() for topic in _TOPICS]
        self._qualities, self._deeds = _QUALITIES.split(), _DEEDS.split()
        self._syllables = _SYLLABLES.split()

    def name(self) -> str:
        """One of 8,000, about as unevenly used as the words of a language."""
        rank = int(8000 ** self._random.random())
        return "".join(self._syllables[rank // 20**place % 20] for place in range(3)).title()

    def thing(self, topic: list[str] | None = None) -> str:
        pick = self._random.choice
        return f"{pick(self._qualities)} {pick(topic or pick(self._topics))}"

    def text(self) -> str:
        pick, text = self._random.choice, ""
        topic = pick(self._topics)
        while len(text) < MESSAGE_BYTES:
            who = pick(("I", "We", self.name()))
            text += f"{who} {pick(self._deeds)} the {self.thing(topic)} with {self.name()}. "
        return text[:MESSAGE_BYTES]

    def question(self) -> str:
        deed = self._random.choice(self._deeds)
        return f"Who {deed} the {self.thing()} with {self.name()}?"

    def messages(self, count: int) -> Iterator[dict[str, Any]]:
        """With the ids m0, m1 and so on."""
        for number in range(count):
            yield {
                "id": f"m{number}",
                "role": "assistant" if number % 2 else "user",
                "content": self.text(),
                "conversation": f"c{number // _TURNS_PER_CONVERSATION}",
                "at": START + timedelta(minutes=30 * number),
            }

    def fact(self, id: str, owner: str, state: pb.Fact.State = pb.Fact.CURRENT) -> pb.Fact:
        """A third are about the owner, and a third lead from one person to another."""
        kind = self._random.randrange(3)
        return pb.Fact(
            id=id,
            subject=self.name() if kind else owner,
            predicate="knows" if kind == 1 else self._random.choice(_PREDICATES),
            # The id keeps two facts from saying the same.
            object=self.name() if kind == 1 else f"{self.thing()} {id}",
            confidence=1.0 if state == pb.Fact.CURRENT else 0.5,
            state=state,
            valid_from=(START + timedelta(hours=self._random.randrange(25_000))).isoformat(),
        )

    async def fill(self, user: AsyncMemory, messages: int, facts: int, episodes: int) -> None:
        """The ids of facts are f0, f1 and so on, and those of episodes e0, e1."""
        await user.update_profile(name=self.name(), summary=self.text())
        await user.remember(self.messages(messages), learn="off")
        records = [pb.Record(fact=self.fact(f"f{n}", user.id)) for n in range(facts)]
        at = START.isoformat()
        records += [
            pb.Record(episode=pb.Episode(id=f"e{n}", kind="event", summary=self.text(), at=at))
            for n in range(episodes)
        ]
        await user.import_records(records)
