// Navigation: the tenant's scopes, and a way to open one by its id when there are too many to list.

import { apiKey, atMost } from "./api.js";
import { el, fill, icon } from "./dom.js";
import { KINDS, linkTo } from "./format.js";

const LISTED = 300;

export const brand = () =>
  el("a.brand", { href: "#/" }, el("img", { src: "console/logo.svg", alt: "" }), "memshard");

const link = (href, symbol, label, attributes) =>
  el("a.nav", { href, ...attributes }, icon(symbol), el("bdi", label));

export class Sidebar {
  #scopes = [];
  #note = "";
  #list = el("nav.scopes", { "aria-label": "Scopes" });
  #search = el("input", {
    type: "search",
    placeholder: "Find or open an id",
    "aria-label": "Find or open an id",
    oninput: () => this.#draw(),
    onkeydown: (event) => event.key === "Enter" && this.#list.querySelector("a")?.click(),
  });

  constructor(signOut) {
    this.node = el(
      "aside",
      brand(),
      el("nav", link("#/review", "inbox", "Review"), link("#/cluster", "cluster", "Cluster")),
      el("label.search", icon("search"), this.#search),
      this.#list,
      el(
        "nav",
        link("openapi.json", "page", "OpenAPI", { target: "_blank" }),
        apiKey.get() && el("button.nav", { onclick: signOut }, icon("key"), "Sign out"),
      ),
    );
  }

  async load() {
    try {
      const { items, more } = await atMost(LISTED, "list_scopes", "scopes", {});
      this.#scopes = items.sort((one, other) =>
        one.id.localeCompare(other.id, "en", { numeric: true }),
      );
      this.#note = more ? `Only ${LISTED} are listed. Type an id to open any other.` : "";
      if (!items.length) this.#note = "Nothing is stored yet.";
    } catch (error) {
      this.#note = error.message;
    }
    this.#draw();
  }

  mark() {
    const place = (href) => href.split("/").slice(0, 3).join("/");
    for (const each of this.node.querySelectorAll("a.nav")) {
      each.ariaCurrent = place(each.getAttribute("href")) === place(location.hash) ? "page" : null;
    }
  }

  #draw() {
    const typed = this.#search.value;
    const found = this.#scopes.filter(({ id }) => id.toLowerCase().includes(typed.toLowerCase()));
    const section = (title, links) => links.length > 0 && [el("h3", title), links];
    const toLink = (scope) => link(linkTo(scope), scope.kind, scope.id);
    const exact = found.filter(({ id }) => id === typed);
    const others = Object.entries(KINDS).map(([kind, name]) =>
      section(`${name}s`, found.filter((it) => it.kind === kind && it.id !== typed).map(toLink)),
    );
    const unlisted = Object.keys(KINDS)
      .filter((kind) => typed && !exact.some((scope) => scope.kind === kind))
      .map((kind) => link(linkTo({ kind, id: typed }), kind, `${kind} ${typed}`));
    const note = this.#note && el("p", this.#note);
    fill(
      this.#list,
      section("Exact match", exact.map(toLink)),
      others,
      section("Open", unlisted),
      note,
    );
    this.mark();
  }
}
