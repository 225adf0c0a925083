// Pages are built from nodes. A string is always text: nothing here, or anywhere, parses markup.

const ICONS = {
  close: "M6 6l12 12M18 6 6 18",
  cluster: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01",
  down: "M17 14V4M17 14l-4 7a2.5 2.5 0 0 1-2.5-3l.8-4H5a2 2 0 0 1-2-2.4l1.4-6A2 2 0 0 1 6.4 4H21v10z",
  download: "M12 4v11m-5-4 5 5 5-5M5 20h14",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  group:
    "M9 11a3 3 0 1 0 0-6 3 3 0 0 0 0 6M3 19a6 5 0 0 1 12 0M16 5a3 3 0 0 1 0 6M18 14.5a5 5 0 0 1 3 4.5",
  inbox: "M4 13 6 5h12l2 8v6H4zM4 13h5l1 2h4l1-2h5",
  key: "M8 19a4 4 0 1 0 0-8 4 4 0 0 0 0 8M11 12l8-8M16 7l3 3",
  org: "M6 20V4h12v16M3 20h18M10 8h.01M14 8h.01M10 12h.01M14 12h.01M12 20v-4",
  page: "m9 8-4 4 4 4M15 8l4 4-4 4",
  search: "M11 18a7 7 0 1 0 0-14 7 7 0 0 0 0 14m5-2 4 4",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  up: "M7 10v10M7 10l4-7a2.5 2.5 0 0 1 2.5 3l-.8 4H19a2 2 0 0 1 2 2.4l-1.4 6a2 2 0 0 1-2 1.6H3V10z",
  user: "M12 12a4 4 0 1 0 0-8 4 4 0 0 0 0 8M5 20a7 5 0 0 1 14 0",
};

// el("p.muted", {title: "…"}, child, …). The attributes are optional, and empty children skipped.
export const el = (spec, ...rest) => build(document.createElement(tagOf(spec)), spec, rest);
export const svg = (spec, ...rest) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tagOf(spec)), spec, rest);

const tagOf = (spec) => spec.split(".")[0];

function build(node, spec, rest) {
  const classes = spec.split(".").slice(1).filter(Boolean);
  if (classes.length) node.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), guarded(value));
    else if (name === "style") Object.assign(node.style, value);
    else if (name === "value") node.value = value;
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, rest);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

// A handler's failure is shown, never lost.
export const guarded = (handler) => async (event) => {
  try {
    await handler(event);
  } catch (error) {
    toast(error.message, "bad");
  }
};

export function toast(text, tone = "") {
  const note = el(`div.toast.${tone}`, text);
  fill(document.getElementById("toasts"), note);
  setTimeout(() => note.remove(), tone === "bad" ? 9000 : 4000);
}

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

export const button = (label, onclick, { kind = "", symbol, key } = {}) =>
  el(
    `button.button.${kind}`,
    { type: "button", onclick },
    symbol && icon(symbol),
    label,
    key && el("kbd", { "aria-hidden": "true" }, key),
  );

export const iconButton = (symbol, label, onclick) =>
  el(
    "button.icon-button",
    { type: "button", title: label, "aria-label": label, onclick },
    icon(symbol),
  );

export const chip = (text, tone = "") => el(`span.chip.${tone}`, text);

export const card = (title, aside, ...body) =>
  el("section.card", el("header", el("h2", title), aside), body);

export const empty = (title, ...hint) => el("div.empty", el("strong", title), el("p", hint));

export const meter = (share, tone = "") =>
  el(`span.meter.${tone}`, el("span", { style: { width: `${Math.min(1, share) * 100}%` } }));

export const pageHeading = (title, subtitle) =>
  el("header.page-heading", el("div", el("h1", title), el("p.muted", subtitle)));

export function table(headings, rows = []) {
  const head = el(
    "thead",
    el(
      "tr",
      headings.map((heading) => el("th", heading)),
    ),
  );
  return el("div.scrolls", el("table", head, el("tbody", rows)));
}

export const row = (cells, attributes = {}) =>
  el(
    "tr",
    attributes,
    cells.map((cell) => el("td", cell)),
  );

// Terms and their values. A term without a value is left out.
export const details = (pairs) =>
  el(
    "dl",
    pairs.map(([term, value]) => value !== "" && [el("dt", term), el("dd", value)]),
  );

// The attributes that make any element work like a button.
export const pressable = (action) => ({
  tabindex: 0,
  onclick: action,
  onkeydown: (event) => {
    if (event.key !== "Enter" || event.target !== event.currentTarget) return;
    // Or this same press would reach whatever takes the focus.
    event.preventDefault();
    return action();
  },
});

// Shows the first page of `source` in `list`, and the next on request. `frame` holds the list.
export async function paged(source, render, { list, frame = list, nothing }) {
  const more = button("Show more", load, { kind: "more" });
  async function load() {
    more.disabled = true;
    const { value: page } = await source.next();
    list.append(...page.items.map(render));
    more.hidden = !page.more;
    more.disabled = false;
  }
  await load();
  return list.children.length ? [frame, more] : nothing;
}
