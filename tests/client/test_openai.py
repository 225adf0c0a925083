"""The chat-loop helper, with the real `openai` client against a server on loopback."""

import copy
import datetime

import openai
import pydantic
import pytest

import memshard
from memshard.client.integrations.openai import with_memory
from support.chat_server import TOOL_CALL, chat_server

QUESTION = [{"role": "user", "content": "What is my boat called?"}]
TURN = [("user", "What is my boat called?"), ("assistant", "Noted, thanks.")]


@pytest.fixture
def model():
    with chat_server() as server:
        yield server


@pytest.fixture
def create(model):
    with openai.OpenAI(base_url=model.url, api_key="dummy", max_retries=0) as client:
        yield client.chat.completions.create


def said(user):
    return [(it.role, it.content) for it in user.messages(conversation="now")]


def test_the_context_joins_the_system_message_and_each_turn_is_stored_once(model, create, user):
    user.remember("My boat is called Tern.")
    chat = with_memory(create, user, conversation="now")
    history = [{"role": "system", "content": "Be brief."}, *QUESTION]
    untouched = copy.deepcopy(history)

    reply = chat(model="m", messages=history)
    assert history == untouched
    system, question = model.prompts[0]
    assert system["content"].startswith("Be brief.\n\n")
    assert ("Tern" in system["content"], question) == (True, QUESTION[0])

    chat(model="m", messages=[*history, reply.choices[0].message, *QUESTION])
    assert said(user) == TURN * 2


def test_a_streamed_reply_passes_through_and_is_stored_whole(create, user):
    chat = with_memory(create, user, conversation="now")
    with chat(model="m", messages=QUESTION, stream=True) as stream:
        assert stream.response.status_code == 200
        pieces = [chunk.choices[0].delta.content for chunk in stream if chunk.choices]
    assert pieces == ["Noted,", " thanks."]
    assert said(user) == TURN


def test_a_stream_that_is_left_early_is_stored_as_far_as_it_came(create, user):
    chat = with_memory(create, user, conversation="now")
    for _ in chat(model="m", messages=QUESTION, stream=True):
        break
    assert said(user) == [TURN[0], ("assistant", "Noted,")]


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_round_is_stored_with_its_call_and_result(create, user, stream):
    chat = with_memory(create, user, conversation="now")
    list(chat(model="tools", messages=QUESTION, stream=stream))
    call = {"role": "assistant", "tool_calls": [TOOL_CALL]}
    result = {"role": "tool", "tool_call_id": "t1", "content": "sunny"}
    chat(model="m", messages=[*QUESTION, call, result])
    assert said(user) == [TURN[0], ("assistant", None), ("tool", "sunny"), TURN[1]]
    assert list(user.messages())[1].extra == {"tool_calls": [TOOL_CALL]}


@pytest.mark.parametrize("stream", [False, True])
def test_a_spoken_reply_is_stored_as_its_words_and_a_refusal_as_one(create, user, stream):
    chat = with_memory(create, user, conversation="now")
    for name in ("speaking", "declining"):
        list(chat(model=name, messages=QUESTION, stream=stream))
    assert said(user) == [*TURN, TURN[0], ("assistant", None)]
    assert list(user.messages())[-1].extra == {"refusal": "I cannot."}


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_parsed_reply_is_stored_as_its_text(model, user):
    class Launch(pydantic.BaseModel):
        day: datetime.date

    with openai.OpenAI(base_url=model.url, api_key="dummy") as llm:
        chat = with_memory(llm.chat.completions.parse, user, conversation="now")
        reply = chat(model="dating", messages=QUESTION, response_format=Launch)
    assert reply.choices[0].message.parsed.day.year == 2026
    assert said(user) == [TURN[0], ("assistant", '{"day": "2026-03-01"}')]


@pytest.mark.parametrize("name", ["refusing", "breaking"])
def test_a_call_that_fails_stores_nothing(create, user, name):
    chat = with_memory(create, user, conversation="now")
    with pytest.raises(openai.APIError), chat(model=name, messages=QUESTION, stream=True) as stream:
        list(stream)
    assert said(user) == []


def test_a_turn_that_cannot_be_stored_is_raised_or_handed_over(create, user):
    too_long = "c" * 1000
    with pytest.raises(memshard.InvalidArgumentError):
        with_memory(create, user, conversation=too_long)(model="m", messages=QUESTION)
    lost = []
    chat = with_memory(create, user, conversation=too_long, on_error=lambda _, it: lost.extend(it))
    assert chat(model="m", messages=QUESTION).choices[0].message.content == "Noted, thanks."
    assert [(it["role"], it["content"]) for it in lost] == TURN


async def test_the_async_client_is_served_whole_and_streamed(model, server, user):
    user.remember("My boat is called Tern.")
    async with (
        openai.AsyncOpenAI(base_url=model.url, api_key="dummy") as llm,
        server.async_client(recall_timeout=60) as client,
    ):
        chat = with_memory(llm.chat.completions.create, client.user(user.id), conversation="now")
        await chat(model="m", messages=QUESTION)
        async with await chat(model="m", messages=QUESTION, stream=True) as stream:
            assert len([chunk async for chunk in stream]) == 3
        with pytest.raises(TypeError, match="AsyncClient"):
            with_memory(llm.chat.completions.create, user)(model="m", messages=QUESTION)
    assert "Tern" in model.prompts[0][0]["content"]
    assert said(user) == TURN * 2
