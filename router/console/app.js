// Starts the console, asks for a key when the server wants one, and shows the page in the address.

import { announce, apiKey, call, events } from "./api.js";
import { clusterPage } from "./cluster.js";
import { closeDialogs, field, form } from "./dialogs.js";
import { button, el, empty, fill, pageHeading } from "./dom.js";
import { KINDS } from "./format.js";
import { reviewQueue } from "./review.js";
import { scopePage } from "./scope.js";
import { brand, Sidebar } from "./sidebar.js";

const app = document.getElementById("app");
const main = el("main");
let sidebar = null;
let visit = new AbortController();

async function page(signal) {
  const [, first, id, tab] = location.hash.split("/");
  if (Object.hasOwn(KINDS, first) && id) {
    return scopePage({ scope: { kind: first, id: decodeURIComponent(id) }, signal, refresh }, tab);
  }
  if (first === "cluster") return clusterPage(signal);
  if (first === "review") {
    const heading = pageHeading("Review", "Facts too unsure to recall until someone decides.");
    return [heading, await reviewQueue({ signal })];
  }
  return welcome();
}

function welcome() {
  const keyed = apiKey.get() && ' \\\n  -H "Authorization: Bearer $MEMSHARD_API_KEY"';
  const example = `curl ${new URL("v1/remember", location.href)} -H 'Content-Type: application/json' \\
  -d '{"scope": {"kind": "user", "id": "ana"},
       "messages": [{"content": "I moved to Porto."}]}'${keyed}`;
  return el(
    "div.welcome",
    el("img", { src: "console/logo.svg", alt: "" }),
    el("h1", "See what your agents remember"),
    el("p.muted", "Open a user, group or organization from the list, or store a first message:"),
    el("pre", example),
  );
}

async function show() {
  if (!sidebar) return;
  visit.abort();
  const { signal } = (visit = new AbortController());
  sidebar.mark();
  main.setAttribute("aria-busy", "true");
  const content = await page(signal).catch((error) => [
    empty("This page could not be loaded", error.message),
    button("Try again", show, { kind: "more" }),
  ]);
  if (signal.aborted) return;
  fill(main, content).removeAttribute("aria-busy");
  main.querySelector("[data-focus]")?.focus();
}

async function refresh() {
  closeDialogs();
  announce("changed");
  await show();
}

function enter() {
  sidebar = new Sidebar(() => {
    apiKey.set("");
    location.reload();
  });
  fill(app, el("div.shell", sidebar.node, fill(main)));
  sidebar.load();
  show();
}

function askForKey() {
  if (app.querySelector(".sign-in")) return;
  sidebar = null;
  visit.abort();
  closeDialogs();
  const body = [
    brand(),
    el("p.muted", "This server needs an API key. It is kept in this tab until you close it."),
    field("API key", "key", "", { type: "password", required: true, pattern: "[ -~]+" }),
  ];
  const signIn = async ({ key }) => {
    apiKey.set(key.trim());
    await call("list_scopes", { page_size: 1 });
    enter();
  };
  fill(app, el("div.sign-in", form(body, el("button.button.primary", "Sign in"), signIn)));
  app.querySelector("input").focus();
}

// `memshard mcp --console` prints a link with the key after the #, which no request carries.
function takeKeyFromLink() {
  if (!location.hash.startsWith("#key=")) return false;
  apiKey.set(location.hash.slice("#key=".length));
  history.replaceState(null, "", "#/");
  return true;
}

if (JSON.rawJSON) {
  events.addEventListener("unauthenticated", askForKey);
  events.addEventListener("changed", () => sidebar?.load());
  addEventListener("hashchange", () => {
    closeDialogs();
    if (takeKeyFromLink()) enter();
    else show();
  });
  takeKeyFromLink();
  enter();
} else {
  fill(app, empty("This browser is too old", "It would round large numbers. Please update it."));
}
