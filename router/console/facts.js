// The table of facts: now, with history, or as of a day.

import { pages } from "./api.js";
import { card, el, empty, fill, meter, paged, pressable, row, table } from "./dom.js";
import { openFact } from "./fact.js";
import { percent, period, state, statement } from "./format.js";

export async function factsTab(visit) {
  const body = el("div");
  const render = (fact) =>
    row(
      [
        statement(fact),
        state(fact.state),
        el("span.muted", period(fact)),
        el("span.line", meter(fact.confidence), percent(fact.confidence)),
      ],
      pressable(() => openFact(visit, fact.id)),
    );
  let latest;
  async function load() {
    const asOf = { as_of: `${date.value}T23:59:59` };
    const view = date.value ? asOf : history.checked ? { history: true } : {};
    history.disabled = !!date.value;
    const request = (latest = { scope: visit.scope, newest_first: true, ...view });
    const frame = table(["Fact", "State", "Held", "Confidence"]);
    const nothing = empty(
      "No facts",
      "Facts are learned from messages, or stated through the API.",
    );
    const list = frame.querySelector("tbody");
    const content = await paged(pages("list_facts", "facts", request), render, {
      list,
      frame,
      nothing,
    });
    if (request === latest) fill(body, content);
  }
  const history = el("input", { type: "checkbox", onchange: load });
  const date = el("input", { type: "date", max: "9999-12-31", onchange: load });
  await load();
  return card(
    "Facts",
    [el("label.line", history, "With history"), el("label.line", "As of", date)],
    body,
  );
}
