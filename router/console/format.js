// How values read, and where pages are.

import { chip, el } from "./dom.js";

export const KINDS = { user: "User", group: "Group", org: "Organization" };

const TONES = {
  current: "good",
  done: "good",
  pending: "warn",
  queued: "warn",
  running: "accent",
  failed: "bad",
};
const DAY = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeZone: "UTC" });

// The day and hour where it was said, whatever the reader's own zone.
export const day = (at) => (at ? DAY.format(new Date(at.slice(0, 10))) : "");
export const moment = (at) => at && el("time", { title: at }, `${day(at)}, ${at.slice(11, 16)}`);

export const words = (name) => name.replaceAll("_", " ");
export const percent = (share) => `${Math.round(share * 100)}%`;
export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const state = (name) => chip(name, TONES[name]);
export const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const jsonLine = (object) =>
  Object.keys(object).length ? el("code", JSON.stringify(object)) : "";

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${(count / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function period(fact) {
  if (fact.valid_to) return `${day(fact.valid_from) || "Earlier"} – ${day(fact.valid_to)}`;
  return fact.valid_from ? `Since ${day(fact.valid_from)}` : "";
}

export const statement = (fact) =>
  el(
    "span.statement",
    el("bdi", fact.subject),
    " ",
    el("span.predicate", words(fact.predicate)),
    " ",
    el("bdi.object", fact.object),
  );

export const quote = (source) =>
  source.quote
    ? el("blockquote", el("span.text", source.quote), el("small", day(source.at)))
    : el("p.muted", `Stated directly${source.at && `, ${day(source.at)}`}`);

// An image is named, never loaded.
export const messageText = (message) =>
  message.content ||
  message.parts
    .map((part) => (typeof part.text === "string" ? part.text : `[${part.type}]`))
    .join("\n") ||
  "[no content]";

export const linkTo = (scope, tab = "overview") =>
  `#/${scope.kind}/${encodeURIComponent(scope.id)}/${tab}`;
