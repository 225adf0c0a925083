// Messages, newest first, word for word.

import { pages } from "./api.js";
import { button, card, chip, el, empty, fill, iconButton, paged } from "./dom.js";
import { jsonLine, messageText, moment } from "./format.js";
import { forget } from "./removal.js";

const PREVIEW_LETTERS = 800;

export async function messagesTab(visit) {
  const item = (message) =>
    el(
      "li",
      el(
        "div.line",
        speaker(message),
        message.conversation && chip(message.conversation),
        iconButton("trash", "Forget this message", () => forget(visit, "message", message.id)),
      ),
      preview(message),
      jsonLine(message.metadata),
      jsonLine(message.extra),
    );
  const request = { scope: visit.scope, newest_first: true, page_size: 50 };
  const list = await paged(pages("list_messages", "messages", request), item, {
    list: el("ol.rows"),
    nothing: empty("No messages yet", "What an agent remembers appears here."),
  });
  return card("Messages", el("span.muted", "Newest first"), list);
}

export function speaker(message) {
  const name = message.name || message.author;
  return el(
    "span.line.grows",
    chip(message.role, message.role === "user" ? "accent" : ""),
    name && el("strong", el("bdi", name)),
    el("small", moment(message.at)),
  );
}

export function preview(message) {
  const text = messageText(message);
  const node = el("p.text", { dir: "auto" }, text.slice(0, PREVIEW_LETTERS));
  if (text.length > PREVIEW_LETTERS)
    node.append(
      "… ",
      button("Show all", () => fill(node, text), { kind: "link" }),
    );
  return node;
}
