// Try a recall: the prompt's text, each item with the signals behind its score, and ratings.

import { call } from "./api.js";
import { button, card, el, empty, fill, iconButton, meter, pressable, toast } from "./dom.js";
import { openFact } from "./fact.js";
import { day, period, statement, words } from "./format.js";
import { preview, speaker } from "./messages.js";

const STANDING = { always: "always included", grave: "grave, so always included" };

export function recallTab(visit) {
  const results = el(
    "div",
    empty("Ask what an agent would ask", "See what it is told, and why each item ranked."),
  );
  const input = el("input.grows", {
    "aria-label": "Query",
    placeholder: "Where does she live?",
    "data-focus": true,
  });
  let latest;
  async function onsubmit(event) {
    event.preventDefault();
    const request = (latest = { scope: visit.scope, query: input.value, explain: true });
    const found = await call("recall", request);
    if (request === latest) fill(results, show(visit, request.query, found));
  }
  return [el("form.query", { onsubmit }, input, el("button.button.primary", "Recall")), results];
}

function show(visit, query, found) {
  const signals = new Map(found.explanations.map((each) => [each.item_id, each.signals]));
  const layer = (title, items, body) => {
    const render = (item) =>
      el(
        "li.ranked",
        el("div.score", el("strong", item.score.toFixed(2)), meter(item.score)),
        el("div.stack.grows", body(item), why(signals.get(item.id) ?? {})),
        rating({ scope: visit.scope, query, item_id: item.id }),
      );
    return items.length > 0 && card(title, null, el("ol.rows", items.map(render)));
  };
  const fact = (it) =>
    el(
      "p",
      pressable(() => openFact(visit, it.id)),
      statement(it),
      " ",
      el("small", period(it)),
    );
  const layers = [
    layer("Facts", found.facts, fact),
    layer("Episodes", found.episodes, (it) =>
      el("p.text", it.summary, " ", el("small", day(it.at))),
    ),
    layer("Messages", found.messages, (it) => [speaker(it), preview(it)]),
  ];
  async function copy() {
    await navigator.clipboard.writeText(found.text);
    toast("Copied.");
  }
  const copier = navigator.clipboard && button("Copy", copy, { kind: "small" });
  return [
    found.degraded.length > 0 &&
      el("p.banner", `Incomplete. These failed: ${found.degraded.join(", ")}.`),
    el(
      "div.split",
      el(
        "div",
        layers.some(Boolean) ? layers : empty("Nothing related is stored", "Try other words."),
      ),
      card("What the agent is told", copier, el("pre", found.text || "Nothing.")),
    ),
  ];
}

function why(signals) {
  const strongest = Object.entries(signals)
    .filter(([name, value]) => Math.abs(value) >= 0.005 || name in STANDING)
    .sort((one, other) => Math.abs(other[1]) - Math.abs(one[1]));
  const signal = ([name, value]) =>
    el(
      `span.signal.${value < 0 ? "against" : ""}`,
      STANDING[name] ?? [
        words(name),
        el("b", `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`),
      ],
    );
  return el("div.chips", strongest.map(signal));
}

function rating(target) {
  const choice = (symbol, label, helpful) =>
    iconButton(symbol, label, async ({ currentTarget }) => {
      if (currentTarget.ariaPressed === "true") return;
      await call("rate_recall", { ...target, helpful });
      for (const each of choices) each.ariaPressed = String(each === currentTarget);
    });
  const choices = [choice("up", "Helpful", true), choice("down", "Not helpful", false)];
  return el("div.rating", choices);
}
