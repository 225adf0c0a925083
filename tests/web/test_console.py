"""The console in a real Chromium. Any script error or request to another host fails a test."""

import os
import re
import shutil
import subprocess
import sys
import threading
import uuid
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from memshard import FailedPreconditionError
from memshard.cli.main import main
from memshard.testing import Server
from support.browser import chromium
from support.cluster import until
from support.http_api import Http
from support.scripted_model import ScriptedModel, answer, fails
from support.scripted_model import fact as proposed

pytestmark = pytest.mark.services

DOCS = Path(__file__).parents[2] / "docs"
BIG = 2**53 + 1
MARKUP = '<img src=x onerror="document.title=1"><b id="made">bold</b>'
TABS = ["overview", "facts", "episodes", "messages", "recall", "review", "profile", "jobs"]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, faults, requested = context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda it: "Security Policy" in it.text and faults.append(it.text))
        page.on("request", lambda request: requested.append(request.url))
        yield page
    assert faults == []
    assert [url for url in requested if not re.match(r"(blob:)?http://127\.0\.0\.1:", url)] == []


@pytest.fixture
def visit(page, server):
    def open_tab(scope, tab):
        page.goto(f"http://{server.http_address}/#/{scope.kind}/{quote(scope.id, safe='')}/{tab}")
        expect(page.locator(".tabs [aria-current]")).to_contain_text(tab.title())

    return open_tab


def press(page, name):
    dialogs = page.locator("dialog[open]")
    within = dialogs.last if dialogs.count() else page
    within.get_by_role("button", name=name, exact=True).first.click()


def example(page_name, language):
    text = (DOCS / page_name).read_text("utf-8")
    return re.search(rf"^```{language}\n(.*?)^```", text, re.M | re.S)[1]


def test_a_new_user_follows_the_page_from_the_graph_to_a_facts_quote_and_history(
    page, server, user
):
    script = example("console.md", "sh").replace("--user ana", f"--user {user.id}")
    env = {
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "MEMSHARD_ADDRESS": server.address,
    }
    subprocess.run([shutil.which("sh"), "-ec", script], env=env, check=True)
    page.goto(f"http://{server.http_address}")
    page.get_by_label("Find or open an id").fill(user.id)
    page.keyboard.press("Enter")
    expect(page.locator(".graph .edge")).to_have_count(len(list(user.facts())))
    press(page, "Centre on Porto")
    expect(page.locator(".node.centre text")).to_have_text("Porto")
    page.locator(".edge", has_text="lives in").click()
    expect(page.locator(".drawer blockquote").first).to_contain_text("moved to Porto")
    expect(page.locator(".drawer .timeline .object")).to_have_text(["Porto", "Ghent"])
    press(page, "Show the message")
    expect(page.locator(".drawer blockquote").first).to_contain_text("I work at Harbor Labs")


def test_facts_can_be_read_as_of_a_day_corrected_and_forgotten(page, visit, user):
    user.add_fact("lives_in", "Ghent", at="2022-01-01")
    user.add_fact("lives_in", "Prto", at="2025-01-01")
    visit(user, "facts")
    objects = page.locator("tbody .object")
    page.get_by_label("As of").fill("2023-06-01")
    expect(objects).to_have_text(["Ghent"])
    page.get_by_label("As of").fill("")
    page.get_by_text("Prto").click()
    page.get_by_role("button", name="Correct").click()
    page.get_by_label("Object").fill("Porto")
    page.keyboard.press("Enter")
    expect(objects).to_have_text(["Porto"])
    objects.click()
    page.get_by_role("button", name="Forget").click()
    press(page, "Forget")
    expect(page.locator(".toast")).to_contain_text("Removed")
    assert "Porto" not in [fact.object for fact in user.facts(history=True)]


def test_the_review_queue_is_worked_by_keyboard_however_fast(page, visit, user):
    for day, thing in enumerate(["tea", "jazz", "chess", "rowing"], 1):
        user.add_fact("likes", thing, confidence=0.4, at=f"2025-01-0{day}")
    visit(user, "review")
    page.keyboard.type("jarue")
    expect(page.get_by_label("Object")).to_have_value("chess")
    page.get_by_label("Object").fill("rapid chess")
    page.keyboard.press("Enter")
    expect(page.locator(".proposal .object")).to_have_text(["tea", "rowing"])
    page.keyboard.type("kr")
    expect(page.locator(".proposal .object")).to_have_text(["rowing"])
    assert {fact.object for fact in user.facts()} == {"jazz", "rapid chess"}
    visit(user, "facts")
    page.keyboard.type("a")
    page.get_by_label("With history").check()
    page.locator("aside").get_by_role("link", name="Review").click()
    expect(page.locator(".proposal", has_text=user.id)).to_contain_text("rowing")


def test_a_fact_that_someone_else_decided_leaves_the_queue_and_no_other_is_decided(
    page, visit, user
):
    taken = user.add_fact("likes", "tea", confidence=0.4, at="2025-01-01")
    user.add_fact("likes", "jazz", confidence=0.4, at="2025-01-02")
    visit(user, "review")
    user.forget(taken.id)
    page.keyboard.type("a")
    expect(page.locator(".proposal .object")).to_have_text(["jazz"])
    expect(page.locator(".toast.bad")).to_be_visible()
    assert list(user.facts()) == []


def test_a_recall_shows_why_each_item_ranked_and_takes_a_rating(page, visit, user):
    user.remember({"id": "m1", "content": "My boat is called Tern."}, learn="off")
    visit(user, "recall")
    page.get_by_label("Query").fill("boat")
    page.keyboard.press("Enter")
    expect(page.locator(".ranked .signal").first).to_contain_text(re.compile(r"\d\.\d\d"))
    expect(page.locator("pre")).to_have_text(user.recall("boat").text)
    press(page, "Not helpful")
    expect(page.get_by_label("Not helpful")).to_have_attribute("aria-pressed", "true")
    assert [(it.query, it.item_id, it.helpful) for it in user.ratings()] == [("boat", "m1", False)]


def test_episodes_are_in_order_of_time_and_can_be_resolved(page, visit, user):
    user.add_episode("Looking for a flat", kind="situation", at="2025-03-04T00:30+09:00")
    user.add_episode("Graduated", at="2019-07-01")
    visit(user, "episodes")
    expect(page.locator(".timeline > li > time")).to_have_text(["Jul 1, 2019", "Mar 4, 2025"])
    press(page, "Resolve")
    expect(page.get_by_role("button", name="Reopen")).to_be_visible()


def test_a_long_list_shows_each_item_once_page_by_page(page, visit, user):
    user.remember([f"Note {number}" for number in range(60)], learn="off")
    visit(user, "messages")
    press(page, "Show more")
    expect(page.locator(".rows .text")).to_have_text([f"Note {59 - n}" for n in range(60)])
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()


def test_editing_a_profile_keeps_large_integers_and_loses_no_one_elses_change(page, visit, user):
    user.update_profile(attributes={"account": BIG, "old": 1})
    visit(user, "profile")
    expect(page.locator(".timeline")).to_contain_text(str(BIG))
    press(page, "Edit")
    page.get_by_label("Attributes").fill(f'{{"account": {BIG}, "cards": [{BIG + 2}]}}')
    press(page, "Save")
    expect(page.locator(".timeline > li")).to_have_count(2)
    assert user.profile().attributes == {"account": BIG, "cards": [BIG + 2]}
    user.update_profile(name="Bea")
    press(page, "Edit")
    page.get_by_label("Name").fill("Ana")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("version")
    assert user.profile().name == "Bea"


def test_an_export_brings_back_exactly_what_an_erase_removed(page, visit, user, server):
    metadata = {"n": BIG, "one": 1.0, "state": "x"}
    user.remember({"content": "I moved to Porto.", "metadata": metadata}, learn="wait")
    user.remember({"content": [{"type": "text", "text": "A photo"}]}, learn="off")
    user.add_fact("likes", "tea", properties=metadata)
    user.add_episode("Ran a marathon")
    user.update_profile(preferences={"n": BIG})
    before = list(user.messages()), list(user.facts()), list(user.episodes())
    visit(user, "overview")
    with page.expect_download() as saved:
        press(page, "Export")
    press(page, "Erase")
    press(page, "Erase for good")
    assert list(user.messages()) == before[0]
    page.get_by_label("to confirm").fill("erase")
    press(page, "Erase for good")
    expect(page.locator(".toast")).to_contain_text("Removed 2 messages")
    assert list(user.export()) == []
    assert main(["import", str(saved.value.path()), "--address", server.address]) == 0
    after = list(user.messages()), list(user.facts()), list(user.episodes())
    assert repr(after) == repr(before)
    assert user.profile().preferences == {"n": BIG}


def test_stored_text_is_never_markup(page, visit, client):
    group = client.group(f"{MARKUP}/#?%{uuid.uuid4().hex[:6]}")
    image = {"type": "image_url", "image_url": {"url": "http://pictures.invalid/a.png"}}
    turn = {"content": MARKUP, "name": MARKUP, "metadata": {MARKUP: MARKUP}, "id": "m"}
    group.remember([turn, {"content": [image]}], conversation=MARKUP, learn="off")
    group.update_profile(name=MARKUP, summary=MARKUP, attributes={MARKUP: MARKUP})
    group.add_fact("likes", MARKUP, message_id="m", quote=MARKUP)
    group.add_fact("owns", MARKUP, confidence=0.1)
    group.add_episode(MARKUP)
    for tab in TABS:
        visit(group, tab)
        if tab == "facts":
            page.locator("tbody tr").click()
            expect(page.locator(".drawer blockquote")).to_contain_text(MARKUP)
        if tab == "recall":
            page.get_by_label("Query").fill("bold")
            page.keyboard.press("Enter")
            expect(page.locator(".ranked").first).to_contain_text(MARKUP)
        expect(page.locator("h1")).to_have_text(MARKUP)
        assert page.locator("#made, main img").count() == 0
    assert page.title() == "memshard"


def test_the_cluster_page_shows_every_shard(page, server):
    page.goto(f"http://{server.http_address}/#/cluster")
    expect(page.locator("tbody .chip")).to_have_text(["healthy", "healthy"])
    expect(page.locator(".ring circle")).to_have_count(2)
    expect(page.locator("main")).not_to_contain_text("NaN")


def test_the_javascript_example_runs_and_a_page_of_another_origin_cannot(
    page, server, user, tmp_path
):
    user.remember("I live in Porto.", learn="wait")
    script = example("http.md", "js").replace("127.0.0.1:7471", server.http_address)
    script = script.replace('"ana"', f'"{user.id}"') + "return text;"
    page.goto(f"http://{server.http_address}")
    assert "Porto" in page.evaluate(f"async () => {{ {script} }}")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}")
        outcomes = page.evaluate(
            """async ([url, id]) => {
              const sent = {method: "POST", body: JSON.stringify({scope: {kind: "user", id}})};
              const tries = [{mode: "no-cors"}, {headers: {"Content-Type": "application/json"}}];
              const all = await Promise.allSettled(tries.map((it) => fetch(url, {...sent, ...it})));
              return all.map((it) => it.value?.type ?? "blocked");
            }""",
            [f"http://{server.http_address}/v1/erase", user.id],
        )
        page.close()
        site.shutdown()
    assert outcomes[1] == "blocked"
    assert len(list(user.messages())) == 1


def test_a_server_with_keys_asks_for_one_and_the_keys_role_holds(page):
    admin = "dummy-admin-key-0123456789abcdef"
    with (
        Server(env={"MEMSHARD_ADMIN_KEY": admin}) as server,
        server.client(api_key=admin) as client,
    ):
        client.user("ana").remember("Hello there.", learn="off")
        reader = Http(server.http_address).post("create_key", {"role": "read"}, key=admin).json
        page.goto(f"http://{server.http_address}/#/user/ana/messages")
        page.get_by_label("API key").fill("wrong")
        press(page, "Sign in")
        expect(page.get_by_role("alert")).to_contain_text("unknown")
        page.get_by_label("API key").fill(reader["secret"])
        press(page, "Sign in")
        press(page, "Forget this message")
        press(page, "Forget")
        expect(page.get_by_role("alert")).to_contain_text("needs the write role")
        press(page, "Cancel")
        press(page, "Sign out")
        expect(page.get_by_label("API key")).to_be_visible()
        page.goto(f"http://{server.http_address}/#key={admin}")
        expect(page.get_by_role("link", name="ana")).to_be_visible()
        assert admin not in page.url


def test_no_longer_true_ends_a_fact_and_keeps_it_in_history(page, visit, user):
    user.add_fact("works_at", "Harbor Labs", at="2022-01-01")
    visit(user, "facts")
    page.get_by_text("Harbor Labs").click()
    page.get_by_role("button", name="No longer true").click()
    press(page, "End")
    expect(page.locator(".toast")).to_contain_text("Ended")
    assert [each.state for each in user.facts(history=True)] == ["ended"]


def test_compile_now_shows_the_narrative(page, visit, user):
    visit(user, "profile")
    user.add_fact("likes", "rowing")
    press(page, "Compile now")
    expect(page.locator("ol.timeline")).to_contain_text("Likes rowing")


def test_a_failed_job_says_why_and_is_run_again_by_retry(page):
    with ScriptedModel() as model, Server(flags=model.flags) as server, server.client() as client:
        ana, model.otherwise = client.user("ana"), fails(401)
        with pytest.raises(FailedPreconditionError):
            ana.remember("I live in Porto.", learn="wait")
        model.otherwise = answer(proposed("lives_in", "Porto", "I live in Porto"))
        page.goto(f"http://{server.http_address}/#/user/ana/jobs")
        expect(page.locator(".problem")).to_contain_text("401")
        press(page, "Retry")
        assert until(lambda: [each.object for each in ana.facts()]) == ["Porto"]
        press(page, "Refresh")
        expect(page.get_by_role("button", name="Retry")).to_have_count(0)
