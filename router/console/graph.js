// The fact graph, unfolded to both sides of one entity. Each fact has a row of its own, so no
// labels overlap; an entity that is reached twice is drawn again, dashed.

import { atMost, call } from "./api.js";
import { button, card, el, empty, fill, pressable, svg } from "./dom.js";
import { openFact } from "./fact.js";
import { counted, words } from "./format.js";

const MOST_FACTS = 60;
const HOPS = 2;
const ROW = 42;
const NODE_HEIGHT = 28;
const NODE_PADDING = 12;
const LABEL_WIDTH = 150;
const BEND = 60;
const ZOOM = 1.1;
const MARGIN = 24;

// As on the server, case, accents, spacing and a leading article do not tell entities apart.
const keyOf = (entity) =>
  entity
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase()
    .trim()
    .replace(/\s+/g, " ")
    .replace(/^(an?|the) /, "");

export async function graphCard(visit) {
  const { scope } = visit;
  const [aside, body] = [el("div.line"), el("div.graph")];
  async function centreOn(entity) {
    const { items, more } = await factsAround(scope, entity);
    const back = entity && button("Show all", () => centreOn(""), { kind: "small" });
    const count = more
      ? `Only the ${items.length} ${entity ? "nearest" : "newest"} facts`
      : counted(items.length, "current fact");
    fill(aside, el("span.muted", count), back);
    const actions = { centreOn, open: (fact) => openFact(visit, fact.id) };
    const nothing = empty(
      "No facts yet",
      "They are learned from messages, or stated through the API.",
    );
    fill(body, items.length ? draw(unfold(entity || scope.id, items), actions) : nothing);
  }
  await centreOn("");
  return card("Fact graph", aside, body);
}

async function factsAround(scope, entity) {
  if (!entity) return atMost(MOST_FACTS, "list_facts", "facts", { scope, newest_first: true });
  const reply = await call("walk_graph", { scope, entity, hops: HOPS, limit: MOST_FACTS });
  return { items: reply.facts, more: reply.truncated };
}

// A tree in which every fact is one edge. What the centre does not reach hangs on it unlabelled.
function unfold(centre, facts) {
  const left = new Set(
    facts.toSorted((one, other) => one.predicate.localeCompare(other.predicate)),
  );
  const placed = new Set();
  function node(entity, fact, inward) {
    const repeated = placed.has(keyOf(entity));
    placed.add(keyOf(entity));
    return { entity, fact, inward, repeated, children: [] };
  }
  function expand(parent) {
    for (const fact of left) {
      const outward = keyOf(fact.subject) === keyOf(parent.entity);
      if (!outward && keyOf(fact.object) !== keyOf(parent.entity)) continue;
      left.delete(fact);
      parent.children.push(node(outward ? fact.object : fact.subject, fact, !outward));
    }
    return parent;
  }
  const root = expand(node(centre));
  root.children.forEach(expand);
  for (const fact of left) root.children.push(expand(node(fact.subject)));
  return root;
}

const rowsOf = (node) => Math.max(1, node.children.length);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function fitted(context, text, font) {
  context.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  const letters = [...text.slice(0, 80)];
  let label = letters.join("");
  while (context.measureText(label).width > LABEL_WIDTH) {
    letters.pop();
    label = `${letters.join("")}…`;
  }
  return { label, width: context.measureText(label).width };
}

// Gives each node `x`, its edge nearest the centre, and `y`. Returns the rightmost edge.
function place(nodes, start, top) {
  const x = start + BEND + Math.max(0, ...nodes.map((node) => node.edge.width)) + 20;
  let right = start;
  for (const node of nodes) {
    Object.assign(node, { x, y: top + (rowsOf(node) * ROW) / 2 });
    right = Math.max(right, place(node.children, x + node.width, top));
    top += rowsOf(node) * ROW;
  }
  return right;
}

function draw(root, actions) {
  const context = document.createElement("canvas").getContext("2d");
  (function measure(node) {
    const { label, width } = fitted(context, node.entity, "600 13px");
    Object.assign(node, { label, width: width + 2 * NODE_PADDING });
    node.edge = fitted(context, words(node.fact?.predicate ?? ""), "12px");
    node.children.forEach(measure);
  })(root);
  // Branches with branches of their own go right, which keeps the picture narrow.
  const branches = root.children.toSorted(
    (a, b) => Math.sign(b.children.length) - Math.sign(a.children.length),
  );
  const half = sum(branches.map(rowsOf)) / 2;
  const right = [];
  while (sum(right.map(rowsOf)) < half) right.push(branches.shift());
  Object.assign(root, { x: -root.width / 2, y: 0 });
  const [east, west] = [right, branches].map((side) =>
    place(side, root.width / 2, (-sum(side.map(rowsOf)) * ROW) / 2),
  );
  const [width, height] = [east + west + 2 * MARGIN, sum(right.map(rowsOf)) * ROW + 2 * MARGIN];
  return svg(
    "svg",
    {
      viewBox: `${-west - MARGIN} ${-height / 2} ${width} ${height}`,
      width: width * ZOOM,
      role: "group",
      "aria-label": "Fact graph",
    },
    right.map((node) => branch(root, node, 1, actions)),
    branches.map((node) => branch(root, node, -1, actions)),
    pill(root, 1, "centre", actions),
  );
}

function branch(parent, node, side, actions) {
  const [from, to] = [side * (parent.x + parent.width), side * node.x];
  const [middle, level] = [from + (side * BEND) / 2, from + side * BEND];
  const d = `M${from} ${parent.y}C${middle} ${parent.y} ${middle} ${node.y} ${level} ${node.y}H${to}`;
  const [tip, heading] = node.inward ? [level, -side] : [to - side, side];
  const { fact } = node;
  const label = fact && `${fact.subject} ${words(fact.predicate)} ${fact.object}`;
  const edge = fact
    ? svg(
        "g.edge",
        { role: "button", "aria-label": label, ...pressable(() => actions.open(fact)) },
        svg("path.reach", { d: `M${level} ${node.y - 6}H${to}` }),
        svg("path", {
          d: `${d}M${tip - heading * 5} ${node.y - 3.5}l${heading * 5} 3.5l${-heading * 5} 3.5`,
        }),
        svg("text", { x: (level + to) / 2 - side * 3, y: node.y - 10 }, node.edge.label),
      )
    : svg("path.loose", { d });
  const kind = node.repeated ? "repeated" : node.children.length ? "hub" : "";
  return [
    edge,
    node.children.map((child) => branch(node, child, side, actions)),
    pill(node, side, kind, actions),
  ];
}

function pill(node, side, kind, actions) {
  const { width, y } = node;
  const x = side * (node.x + width / 2);
  return svg(
    `g.node.${kind}`,
    {
      role: "button",
      "aria-label": `Centre on ${node.entity}`,
      ...pressable(() => actions.centreOn(node.entity)),
    },
    svg("title", node.entity),
    svg("rect", {
      x: x - width / 2,
      y: y - NODE_HEIGHT / 2,
      width,
      height: NODE_HEIGHT,
      rx: NODE_HEIGHT / 2,
    }),
    svg("text", { x, y }, node.label),
  );
}
