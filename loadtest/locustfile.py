"""Agent turns over many people, a few of whom talk far more than the rest, through the real SDK.

    locust -f loadtest/locustfile.py --host 127.0.0.1:7470 --headless -u 100 -r 20 -t 2m \
        --html report.html

Each Locust user is one agent, in one conversation at a time. It writes to users named "locust-N".
MEMSHARD_API_KEY and MEMSHARD_TLS_CA apply as for any client.
"""

import functools
import random
import time
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

from grpc.experimental import gevent as grpc_gevent
from locust import User, events, task

from memshard.client.clients import Client
from memshard.loadtest.invented import Inventor
from memshard.protos.errors import MemshardError

T = TypeVar("T")

_MEAN_TURNS = 8
_ORGS = 20
_STATEMENTS = ("I really like the {}.", "I can't stand the {} any more.", "I own a {}.")


@events.init_command_line_parser.add_listener  # type: ignore[untyped-decorator]
def _add_flags(parser: Any) -> None:
    parser.add_argument("--people", type=int, default=10_000, help="how many users have memories")
    parser.add_argument("--think-s", type=float, default=1.0, help="mean pause between turns")


@events.init.add_listener  # type: ignore[untyped-decorator]
def _cooperate(**_: Any) -> None:
    # Without this, calls run one at a time.
    grpc_gevent.init_gevent()


@functools.cache
def _client(address: str | None) -> Client:
    return Client(address, agent="locust")


class Agent(User):
    def on_start(self) -> None:
        self._client = _client(self.host)
        self._random = random.Random()
        self._inventor = Inventor(self._random.getrandbits(32))
        self._next_conversation()

    def wait_time(self) -> float:
        return self._random.expovariate(1) * float(self._options.think_s)

    @task(88)
    def turn(self) -> None:
        """Recall, reply, remember. A fifth of the recalls add the person's organization."""
        said, person = self._utterance(), self._person
        also = [self._org] if self._random.random() < 0.2 else []
        name = "recall with org" if also else "recall"
        self._timed(name, lambda: person.recall(said, also=also, strict=True).text)
        turns = [
            {"role": "user", "content": said},
            {"role": "assistant", "content": self._inventor.text()},
        ]
        stored = self._timed(
            "remember", lambda: person.remember(turns, conversation=self._conversation)
        )
        self._last_id = stored.message_ids[0] if stored else None
        if self._random.random() < 1 / _MEAN_TURNS:
            self._next_conversation()

    @task(4)
    def read_profile(self) -> None:
        self._timed("profile", self._person.profile)

    @task(3)
    def list_facts(self) -> None:
        self._timed("facts", lambda: list(self._person.facts()))

    @task(2)
    def state_fact(self) -> None:
        self._timed("add_fact", lambda: self._person.add_fact("lives_in", self._inventor.name()))

    @task(2)
    def write_to_org(self) -> None:
        text = self._inventor.text()
        self._timed("remember in org", lambda: self._org.remember(text, author=self._person.id))

    @task(1)
    def forget(self) -> None:
        message_id, self._last_id = self._last_id, None
        if message_id:
            self._timed("forget", lambda: self._person.forget(message_id))

    @property
    def _options(self) -> Any:
        return self.environment.parsed_options

    def _next_conversation(self) -> None:
        # Zipf's law: the person of rank n is drawn about 1/n as often as the first.
        rank = int((self._options.people + 1) ** self._random.random())
        self._person = self._client.user(f"locust-{rank}")
        self._org = self._client.org(f"locust-{rank % _ORGS}")
        self._conversation = uuid.uuid4().hex
        self._last_id = None

    def _utterance(self) -> str:
        draw = self._random.random()
        if draw < 0.1:
            return self._random.choice(_STATEMENTS).format(self._inventor.thing())
        return self._inventor.question() if draw < 0.5 else self._inventor.text()

    def _timed(self, name: str, call: Callable[[], T]) -> T | None:
        result, failure, started = None, None, time.perf_counter()
        try:
            result = call()
        except MemshardError as error:
            # By reason, so that the report groups failures.
            failure = error.reason
        self.environment.events.request.fire(
            request_type="memshard",
            name=name,
            response_time=(time.perf_counter() - started) * 1000,
            response_length=len(result) if isinstance(result, str) else 0,
            exception=failure,
        )
        return result
