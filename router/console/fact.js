// One fact: where it came from, what held before and after it, and how to put it right.

import { atMost, call } from "./api.js";
import { ask, drawer, field } from "./dialogs.js";
import { button, details, el, pressable, toast } from "./dom.js";
import {
  jsonLine,
  messageText,
  moment,
  percent,
  period,
  quote,
  state,
  statement,
} from "./format.js";
import { forget } from "./removal.js";

const HISTORY_SEARCHED = 1000;
const PARTS = { subject: "Subject", predicate: "Predicate", object: "Object" };

export async function openFact(visit, id) {
  const { scope } = visit;
  const fact = await call("get_fact", { scope, id });
  const request = { scope, subject: fact.subject, history: true, newest_first: true };
  const { items } = await atMost(HISTORY_SEARCHED, "list_facts", "facts", request);
  const step = (each) =>
    el(
      `li.${each.id === id ? "here" : "past"}`,
      pressable(() => openFact(visit, each.id)),
      el("div.line", statement(each), state(each.state)),
      el("small", period(each)),
    );
  const sources = (title, list) =>
    list.length > 0 && [el("h3", title), list.map((it) => source(scope, it))];
  drawer(
    "Fact",
    el("p.headline", statement(fact)),
    el("div.line", actions(visit, fact)),
    details([
      ["State", state(fact.state)],
      ["Held", period(fact)],
      ["Confidence", percent(fact.confidence)],
      ["Topic", fact.topic],
      ["Recorded", moment(fact.recorded_at)],
      ["Properties", jsonLine(fact.properties)],
      ["Id", el("code", id)],
    ]),
    sources("Sources", fact.sources),
    sources("Ended by", fact.endings),
    el("h3", "History"),
    el("ol.timeline", chain(fact, items).map(step)),
  );
}

// The facts linked to this one by replacement, or that say the same at another time. Newest first.
function chain(fact, all) {
  const same = (each) => each.predicate === fact.predicate && each.object === fact.object;
  const linked = new Set([fact, ...all.filter(same)].map((each) => each.id));
  const replaced = all.filter((each) => each.superseded_by);
  // A set's iterator also visits what is added meanwhile.
  for (const id of linked) {
    for (const each of replaced) {
      if (each.id === id) linked.add(each.superseded_by);
      if (each.superseded_by === id) linked.add(each.id);
    }
  }
  const found = all.filter((each) => linked.has(each.id));
  return found.some((each) => each.id === fact.id) ? found : [...found, fact];
}

function source(scope, from) {
  const node = quote(from);
  async function showMessage({ currentTarget }) {
    const text = messageText(await call("get_message", { scope, id: from.message_id }));
    const start = text.indexOf(from.quote);
    const marked = [
      text.slice(0, start),
      el("mark", from.quote),
      text.slice(start + from.quote.length),
    ];
    node.firstChild.replaceWith(el("span.text", start < 0 ? text : marked));
    currentTarget.remove();
  }
  if (from.message_id && from.quote)
    node.append(button("Show the message", showMessage, { kind: "link" }));
  return node;
}

// Resolves to the fact that `send` returns for the changed parts, or to undefined if cancelled.
export function editFact(fact, question, send) {
  const fields = Object.entries(PARTS).map(([name, label]) =>
    field(label, name, fact[name], { required: true, autofocus: name === "object" }),
  );
  const changed = (values) =>
    Object.entries(values).filter(([name, value]) => value !== fact[name]);
  return ask({
    ...question,
    fields,
    action: (values) => send(Object.fromEntries(changed(values))),
  });
}

function actions(visit, fact) {
  const target = { scope: visit.scope, id: fact.id };
  async function done(note) {
    toast(note);
    await visit.refresh();
  }
  async function correct() {
    const text = "For a fact that was never true. The wrong one stays in the history.";
    const send = (changes) => call("correct_fact", { ...target, ...changes });
    if (await editFact(fact, { title: "Correct this fact", text, confirm: "Correct" }, send))
      await done("Corrected.");
  }
  async function end() {
    const question = {
      title: "End this fact now?",
      text: "It stays in the history.",
      confirm: "End",
    };
    if (await ask({ ...question, action: () => call("update_fact", { ...target, until: "" }) }))
      await done("Ended.");
  }
  return [
    ["current", "superseded", "ended"].includes(fact.state) &&
      button("Correct", correct, { symbol: "edit" }),
    fact.state === "current" && button("No longer true", end),
    button("Forget", () => forget(visit, "fact", fact.id), { symbol: "trash", kind: "danger" }),
  ];
}
