// The review queue of one scope or of the tenant. Key presses take effect in order, so that fast
// typing never decides on one fact twice or skips one.

import { atMost, call } from "./api.js";
import { button, card, el, empty, fill, guarded, icon, meter, toast } from "./dom.js";
import { editFact } from "./fact.js";
import { linkTo, percent, quote, statement } from "./format.js";

const SCOPES_AT_ONCE = 25;
const FACTS_OF_A_SCOPE = 40;

async function waiting(only) {
  const scopes = only
    ? { items: [only], more: false }
    : await atMost(SCOPES_AT_ONCE, "list_scopes", "scopes", { awaiting_review: true });
  const lists = await Promise.all(
    scopes.items.map((scope) =>
      atMost(FACTS_OF_A_SCOPE, "list_facts", "facts", { scope, state: "pending" }),
    ),
  );
  return {
    items: lists.flatMap((list, index) =>
      list.items.map((fact) => ({ scope: scopes.items[index], fact })),
    ),
    more: [scopes, ...lists].some((list) => list.more),
  };
}

class Queue {
  items = [];
  more = false;
  place = 0;
  decided = [];

  constructor(scope) {
    this.scope = scope;
  }

  async load() {
    Object.assign(this, await waiting(this.scope));
  }

  move(by) {
    this.place = Math.max(0, Math.min(this.items.length - 1, this.place + by));
  }

  #drop(item) {
    this.items = this.items.filter((each) => each !== item);
    this.move(0);
  }

  async decide(decision, item = this.items[this.place], edits = {}) {
    if (!item) return;
    try {
      await call("review_fact", { scope: item.scope, id: item.fact.id, decision, ...edits });
    } catch (error) {
      // Someone else has decided on it, or forgotten it.
      const stale = ["FAILED_PRECONDITION", "NOT_FOUND"].includes(error.reason);
      if (stale) this.#drop(item);
      throw error;
    }
    this.decided.push(item);
    this.#drop(item);
    toast(decision === "approve" ? "Approved." : "Rejected.");
    if (!this.items.length) await this.load();
  }

  async edit() {
    const item = this.items[this.place];
    const question = { title: "Edit and approve", confirm: "Approve" };
    if (item) await editFact(item.fact, question, (edits) => this.decide("approve", item, edits));
  }

  async undo() {
    const item = this.decided.pop();
    if (!item) return;
    await call("review_fact", { scope: item.scope, id: item.fact.id, decision: "undo" });
    this.items.splice(this.place, 0, item);
    toast("Back in the queue.");
  }
}

export async function reviewQueue({ scope, signal }) {
  const queue = new Queue(scope);
  const [count, list] = [el("span.muted.grows"), el("div")];
  let turn = Promise.resolve();
  const inTurn = (step) => () => (turn = turn.then(guarded(step)).then(draw));
  const keys = {
    j: inTurn(() => queue.move(1)),
    k: inTurn(() => queue.move(-1)),
    a: inTurn(() => queue.decide("approve")),
    r: inTurn(() => queue.decide("reject")),
    e: inTurn(() => queue.edit()),
    u: inTurn(() => queue.undo()),
  };
  const render = (item, index) =>
    el(
      "li.proposal",
      {
        "aria-current": index === queue.place && "true",
        onclick: inTurn(() => queue.move(queue.items.indexOf(item) - queue.place)),
      },
      el(
        "div.line",
        el("span.grows", statement(item.fact)),
        !scope &&
          el(
            "a.chip",
            { href: linkTo(item.scope) },
            icon(item.scope.kind),
            el("bdi", item.scope.id),
          ),
        meter(item.fact.confidence, "warn"),
        el("small", `${percent(item.fact.confidence)} sure`),
      ),
      item.fact.sources.slice(0, 3).map(quote),
    );
  function draw() {
    fill(
      count,
      `${queue.items.length}${queue.more ? "+" : ""} waiting · `,
      el("kbd", "J"),
      " ",
      el("kbd", "K"),
      " to move",
    );
    const nothing = empty(
      "Nothing waits for review",
      "Facts that memshard is unsure of appear here.",
    );
    fill(list, queue.items.length ? el("ol.rows", queue.items.map(render)) : nothing);
    list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }
  function onKey(event) {
    const key = { ArrowDown: "j", ArrowUp: "k" }[event.key] ?? event.key.toLowerCase();
    const elsewhere = event.target.closest("input, textarea, dialog");
    if (!Object.hasOwn(keys, key) || elsewhere || event.ctrlKey || event.metaKey || event.altKey)
      return;
    event.preventDefault();
    // A key that is held down may move, but not decide.
    if (!event.repeat || "jk".includes(key)) keys[key]();
  }
  await queue.load();
  draw();
  addEventListener("keydown", onKey, { signal });
  const actions = [
    button("Undo", keys.u, { kind: "small", key: "U" }),
    button("Edit", keys.e, { kind: "small", key: "E" }),
    button("Reject", keys.r, { kind: "small.danger", key: "R" }),
    button("Approve", keys.a, { kind: "small.primary", key: "A" }),
  ];
  const node = card("Queue", [count, actions], list);
  node.classList.add("queue");
  return node;
}
