// Forgetting and erasing. Both ask first, and both report what the server removed.

import { call } from "./api.js";
import { ask, field } from "./dialogs.js";
import { toast } from "./dom.js";
import { counted, KINDS } from "./format.js";

const NOUNS = {
  messages: "message",
  facts: "fact",
  episodes: "episode",
  profile_versions: "profile version",
  shared_messages: "shared message",
};

async function remove(visit, question) {
  const removal = await ask({ ...question, danger: true });
  if (!removal) return;
  const parts = Object.entries(NOUNS).filter(([name]) => removal[name]);
  toast(
    `Removed ${parts.map(([name, noun]) => counted(removal[name], noun)).join(", ") || "nothing"}.`,
  );
  await visit.refresh();
}

export const forget = (visit, noun, id) =>
  remove(visit, {
    title: `Forget this ${noun}?`,
    text: "All that was derived from it goes too. This cannot be undone.",
    confirm: "Forget",
    action: () => call("forget", { scope: visit.scope, id }),
  });

export function erase(visit) {
  const { scope } = visit;
  const shared = scope.kind === "user" ? ", and their messages in groups and organizations" : "";
  // A text field cannot hold every id, so the word to type is the same for all.
  return remove(visit, {
    title: `Erase ${KINDS[scope.kind].toLowerCase()} ${scope.id}?`,
    text: `This destroys all of this memory, in backups too${shared}. It cannot be undone.`,
    fields: field("Type “erase” to confirm", "word", "", { required: true, pattern: "erase" }),
    confirm: "Erase for good",
    action: () => call("erase", { scope }),
  });
}
