"""`memshard export` and `import`, with files as people really save them."""

import json
from datetime import UTC, datetime

import pytest

from memshard import InvalidArgumentError
from memshard.client.integrations.times import parse_time
from memshard.testing import Server


def lines(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


@pytest.fixture
def load(memshard, tmp_path):
    def run(text, *flags, name="file.json", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return memshard("import", tmp_path / name, *flags)

    return run


@pytest.fixture(scope="module")
def tenant():
    with Server(shards=2) as server, server.client(timeout=60) as client:
        for scope in (client.user("ana"), client.user("ben"), client.group("ana")):
            scope.remember(["I moved to Porto.", "書法\u2028"], metadata={"n": 2**60}, learn="wait")
            scope.add_fact("lives_in", "Ghent", at="2020-01-01")
            scope.add_episode("Ran a marathon")
            scope.compile_profile()
        yield server, client


def test_a_tenant_arrives_whole_in_another_cluster_and_a_rerun_adds_nothing(
    memshard, client, tenant, tmp_path
):
    source, original = tenant
    file = tmp_path / "tenant.jsonl"
    assert memshard("export", "--all", "-o", file, address=source.address).status == 0
    assert file.stat().st_mode & 0o077 == 0

    first, second = (memshard("import", file, "--json").json for _ in range(2))
    assert (first["scopes"], second["stored"], second["known"]) == (3, 0, first["stored"])
    for scope in original.scopes():
        copy = client.scope(scope.kind, scope.id)
        assert list(copy.messages()) == list(scope.messages())
        assert list(copy.facts(history=True)) == list(scope.facts(history=True))
        assert list(copy.episodes()) == list(scope.episodes())
        copy.erase()


def test_an_export_cut_anywhere_resumes_to_the_same_file(memshard, tenant, tmp_path):
    file, address = tmp_path / "tenant.jsonl", tenant[0].address
    memshard("export", "--all", "-o", file, address=address)
    whole = file.read_bytes()
    for cut in [*range(0, len(whole), len(whole) // 12), len(whole) - 1, len(whole)]:
        file.unlink()
        file.with_suffix(".jsonl.partial").write_bytes(whole[:cut])
        assert memshard("export", "--all", "-o", file, "--resume", address=address).status == 0
        assert file.read_bytes() == whole


def test_a_failed_export_leaves_the_earlier_file(memshard, tmp_path):
    file = tmp_path / "backup.jsonl"
    file.write_text("earlier")
    assert memshard("export", "--user", "", "-o", file).status == 1
    assert "another export" in memshard("export", "--all", "-o", file, "--resume").err
    assert file.read_text() == "earlier"


def test_a_cut_a_newer_and_a_foreign_export_are_each_named(memshard, load, user):
    user.remember(["one", "two"], learn="off")
    header, one, two, end = memshard("export", "-u", user.id).out.splitlines(keepends=True)
    assert "cut short" in load(header + one).err
    assert "has 1 records" in load(header + two + end).err
    assert "upgrade" in load('{"memshard_export": 2}\n').err
    assert "--format" in load('{"results": []}').err


def test_mem0_rows_keep_their_dates_and_metadata(load, user, client, fresh_id):
    row = {
        "id": "7c1",
        "memory": "Collects antique maps.",
        "metadata": {"order": {"total": 59.9}, "tags": ["a"]},
        "created_at": "2024-03-01T10:00:00-08:00",
        "updated_at": "2024-05-01T10:00:00-08:00",
        "expiration_date": "2999-06-30",
        "user_id": user.id,
        "agent_id": "shop-bot",
        "run_id": "ticket-9",
        "actor_id": "Ana",
    }
    expired = {**row, "id": "7c2", "expiration_date": "2020-01-01"}
    ownerless = {"id": "7c3", "memory": "Closed on Sundays.", "metadata": None}
    text = json.dumps({"results": [row, expired, ownerless]}, indent=2)

    first = load(text, "--format", "mem0")
    assert (first.status, first.out) == (1, "Imported 1 item into 1 scope; 1 expired; 1 failed.\n")
    assert first.err == "row 3: it names no user: give --user, --group or --org\n"
    [kept] = user.messages()
    assert kept.at.isoformat() == row["created_at"]
    assert kept.expires_at == datetime(2999, 7, 1, tzinfo=UTC)
    assert (kept.content, kept.metadata) == (row["memory"], row["metadata"])
    assert (kept.agent, kept.conversation, kept.name) == ("shop-bot", "ticket-9", "Ana")
    assert kept.extra == {"mem0": {"updated_at": row["updated_at"]}}

    org = client.org(fresh_id())
    second = load(text, "--format", "mem0", "--org", org.id, "--json").json
    assert (second["stored"], second["known"]) == (1, 1)
    assert org.message("7c3").content == "Closed on Sundays."


def test_a_mem0_export_of_exactly_twenty_rows_brings_a_warning(load, user):
    rows = [{"memory": f"Note {n}", "user_id": user.id} for n in range(20)]
    loaded = load(json.dumps(rows), "--format", "mem0")
    assert (loaded.status, "top_k" in loaded.err) == (0, True)


TURNS = [
    {"role": "user", "content": "Olá", "timestamp": "2025-03-25T10:00:00Z", "session_id": "s"},
    {"role": "assistant", "content": "ok", "session_id": "s"},
    {"role": "assistant", "content": "ok", "session_id": "s"},
]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(TURNS, indent=2),
        json.dumps({"messages": TURNS}),
        json.dumps([{"messages": TURNS}], indent=1),
        "\n".join(json.dumps(turn, indent=1) for turn in TURNS),
        "\ufeff\r\n" + lines(*TURNS).replace("\n", "\r\n\r\n").rstrip(),
        lines(*TURNS).replace('"2025-03-25T10:00:00Z"', "1742896800000"),
        lines(*TURNS).replace("2025-03-25T10:00:00Z", "25 Mar 2025 11:00 +0100"),
        lines(*TURNS).replace('"role": "user"', '"Role": "User"').replace("n_id", "nId"),
    ],
    ids=range(8),
)
def test_a_chat_saved_another_way_is_the_same_chat(load, user, text):
    flags = ("--format", "chat", "--user", user.id, "--json")
    assert load(text, *flags).json["stored"] == 3
    assert load(text, *flags, name="file.jsonl").json["known"] == 3
    assert [it.content for it in user.messages(conversation="s")] == ["Olá", "ok", "ok"]
    assert next(user.messages()).at == datetime(2025, 3, 25, 10, tzinfo=UTC)
    assert load(lines(*TURNS), *flags).json["stored"] == 0


def test_bad_rows_are_reported_by_place_and_mending_them_adds_only_them(load, user):
    good = [{"role": "user", "content": f"line {n}"} for n in range(1, 7)]
    text = lines(*good).splitlines()
    text[0] = text[0].replace('"user"', '"wizard"')
    text[2] = text[2].replace("}", ', "at": "01/02/2025"}')
    text[4] = text[4][:-5]
    flags = ("--format", "chat", "--user", user.id)

    loaded = load("\n".join(text), *flags, name="chat.jsonl")
    causes = dict(line.split(": ", 1) for line in loaded.err.splitlines())
    assert (loaded.status, sorted(causes)) == (1, ["line 1", "line 3", "line 5"])
    assert "--date-order" in causes["line 3"]
    assert [it.content for it in user.messages()] == ["line 2", "line 4", "line 6"]
    assert load(lines(*good), *flags, "--json").json["stored"] == 3


def test_undated_turns_wait_until_an_unreadable_opening_is_mended(load, user):
    turns = [{"content": "My parcel is late."}, {"content": "yes"}, {"content": "ok", "at": 2**30}]
    flags = ("--format", "chat", "--user", user.id)
    assert "line 2: it has no id or time" in load(lines(*turns)[1:], *flags, name="a.jsonl").err
    load(lines(*turns), *flags)
    assert sorted(it.content for it in user.messages()) == ["My parcel is late.", "ok", "yes"]


@pytest.mark.parametrize("shape", [lambda turns: turns, lambda turns: [{"messages": turns}]])
def test_the_same_undated_line_in_two_chats_is_stored_twice(load, user, shape):
    def chat(*contents):
        return lines(*shape([{"role": "user", "content": it} for it in contents]))

    flags = ("--format", "chat", "--user", user.id, "--json")
    load(chat("hi", "Can I return the boots?", "yes"), *flags)
    load(chat("hi", "Cancel my plan, please.", "yes"), *flags)
    assert load(chat("hi", "Cancel my plan, please.", "yes", "yes"), *flags).json["stored"] == 1
    assert [it.content for it in user.messages()].count("yes") == 3


def test_a_padded_user_id_is_that_user_and_text_under_an_unknown_name_is_refused(load, user):
    rows = {"user_id": f" {user.id} ", "text": "Hi"}, {"user": user.id, "role": "user", "say": "Yo"}
    assert "line 2: a message needs its text" in load(lines(*rows), "--format", "chat").err
    assert [it.content for it in user.messages()] == ["Hi"]


def test_a_history_that_starts_with_the_newest_is_learned_oldest_first(load, user):
    history = lines(
        {"content": "I left Harbor.", "at": "2025-06-01T09:00-07:00"},
        {"content": "Noted.", "role": "assistant"},
        {"content": "I work at Harbor Labs.", "at": "2024-02-01"},
    )
    assert load(history, "--format", "chat", "--user", user.id, "--learn", "wait").status == 0
    assert [(it.object, it.state) for it in user.facts(history=True)] == [("Harbor Labs", "ended")]


def test_conversations_without_names_stay_apart_and_can_grow(load, user):
    def chat(*contents):
        return {"messages": [{"role": "user", "content": it} for it in contents]}

    flags = ("--format", "chat", "--user", user.id, "--json")
    assert load(lines(chat("tea?", "yes"), chat("jazz?", "yes")), *flags).json["stored"] == 4
    assert load(lines(chat("tea?", "yes", "green")), *flags).json["stored"] == 1
    assert len({it.conversation for it in user.messages()}) == 2


def test_a_file_in_another_encoding_is_refused_until_it_is_named(load, user):
    flags = ("--format", "chat", "--user", user.id)
    assert "--encoding" in load(lines(*TURNS), *flags, encoding="utf-16").err
    assert load(lines(*TURNS), *flags, "--encoding", "utf-16", encoding="utf-16").status == 0
    assert next(user.messages()).content == "Olá"


@pytest.mark.parametrize(
    ("spelling", "order", "expected"),
    [
        ("2025/03/04 10:00", "dmy", "2025-03-04T10:00:00"),
        ("03/04/2025 10:00 PM", "mdy", "2025-03-04T22:00:00"),
        ("03/04/2025", "dmy", "2025-04-03T00:00:00"),
        ("25/03/2025", None, "2025-03-25T00:00:00"),
        ("04.03.2025 10:00", None, "2025-03-04T10:00:00"),
        ("March 4, 2025", None, "2025-03-04T00:00:00"),
        ("2025-03-04 10:00:00 UTC", None, "2025-03-04T10:00:00+00:00"),
        ("Tue Mar 04 2025 10:00:00 GMT+0100 (Central Time)", None, "2025-03-04T10:00:00+01:00"),
        (1741082400.5, None, "2025-03-04T10:00:00.500000+00:00"),
        (20250304, None, "2025-03-04T00:00:00"),
    ],
)
def test_a_time_is_read_as_its_writer_meant_it(spelling, order, expected):
    assert parse_time(spelling, order).isoformat() == expected


@pytest.mark.parametrize(
    "spelling", ["03/04/2025", "March 2025", "10:00", "soon", 45720, True, "2025-03-04 10:00 IST"]
)
def test_a_time_that_would_need_a_guess_is_refused(spelling):
    with pytest.raises(InvalidArgumentError):
        parse_time(spelling, None)


USER, BOT = "I live in Oslo.", "I am Robo. I love Paris."
OTHER_SHAPES = {
    "a sender": [{"sender": "Customer", "text": USER}, {"sender": "bot", "text": BOT}],
    "an author": [{"author": "user", "message": USER}, {"author": "bot", "message": BOT}],
    "a type": [{"type": "human", "content": USER}, {"type": "ai", "content": BOT}],
    "LangChain": [
        {"type": "human", "data": {"content": USER, "type": "human", "id": None}},
        {"type": "ai", "data": {"content": BOT, "type": "ai", "id": None}},
    ],
    "ShareGPT": {
        "conversations": [{"from": "human", "value": USER}, {"from": "gpt", "value": BOT}]
    },
    "Gemini": [{"role": "user", "parts": [{"text": USER}]}, {"role": "model", "parts": [BOT]}],
    "Responses": [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": USER}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": BOT}]},
    ],
}


@pytest.mark.parametrize("shape", OTHER_SHAPES)
def test_a_bots_words_never_pass_for_the_users_however_a_log_names_it(load, user, shape):
    flags = ["--format", "chat", "--user", user.id, "--learn", "wait"]
    assert load(json.dumps(OTHER_SHAPES[shape]), *flags).status == 0
    assert [(it.role, it.text) for it in user.messages()] == [("user", USER), ("assistant", BOT)]
    assert [fact.object for fact in user.facts()] == ["Oslo"]


def test_a_sender_that_is_no_known_role_is_refused_and_not_taken_for_the_user(load, user):
    row = {"sender": "Robo", "text": BOT}
    assert load(lines(row), "--format", "chat", "--user", user.id).status == 1
    assert list(user.messages()) == []


def test_importing_a_chat_again_brings_back_no_forgotten_message(load, user):
    # More than one row of marks holds.
    turns = lines(*({"role": "user", "content": f"Locker {n} is mine."} for n in range(140)))
    flags = ("--format", "chat", "--user", user.id, "--learn", "off")
    load(turns, *flags)
    *gone, kept = user.messages()
    for message in gone:
        user.forget(message.id)

    assert "1 already there; 139 forgotten earlier" in load(turns, *flags).out
    assert [it.id for it in user.messages()] == [kept.id]

    # A caller may use the id again, and then it is known like any other.
    assert user.remember({"id": gone[0].id, "content": gone[0].content}, learn="off").stored == 1
    assert "2 already there; 138 forgotten earlier" in load(turns, *flags).out


def test_importing_an_export_again_brings_back_nothing_that_was_forgotten(memshard, load, user):
    (said,) = user.remember("I live in Ghent.", learn="wait").message_ids
    user.rate("where?", said, True)
    fact, episode = user.add_fact("likes", "marzipan"), user.add_episode("Lost a wallet")
    user.add_fact("likes", "tea")
    user.compile_profile()
    export = memshard("export", "--user", user.id).out
    for item_id in (said, fact.id, episode.id):
        user.forget(item_id)

    counts = load(export, "--json").json
    assert (counts["stored"], counts["forgotten"]) == (0, 5)
    left = memshard("export", "--user", user.id).out
    assert "tea" in left and not any(word in left for word in ("Ghent", "marzipan", "wallet"))
