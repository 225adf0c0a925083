// Saves a scope in the format of `memshard export`, so that `memshard import` reads it back.

import { pages, parseVerbatim } from "./api.js";
import { el, toast } from "./dom.js";
import { counted } from "./format.js";

const FORMAT_VERSION = 1;
const JSON_FIELDS = new Set([
  "attributes",
  "extra",
  "metadata",
  "parts",
  "preferences",
  "properties",
]);
const LINK_LIFETIME_MS = 60_000;

// The file uses protobuf's own JSON mapping, in which these fields are text.
function asStored(item) {
  const fields = Object.entries(item).flatMap(([name, value]) => {
    if (!JSON_FIELDS.has(name)) return [[name, name === "state" ? value.toUpperCase() : value]];
    return Object.keys(value).length ? [[`${name}_json`, JSON.stringify(value)]] : [];
  });
  return Object.fromEntries(fields);
}

export async function download(scope) {
  const line = (value) => `${JSON.stringify(value)}\n`;
  const lines = [line({ memshard_export: FORMAT_VERSION, of: scope })];
  for await (const page of pages("export", "records", { scope, page_size: 1000 }, parseVerbatim)) {
    for (const [kind, item] of page.items.flatMap(Object.entries)) {
      lines.push(line({ scope, [kind]: asStored(item) }));
    }
  }
  const records = lines.length - 1;
  const file = new Blob([...lines, line({ end: { records } })], { type: "application/jsonl" });
  const href = URL.createObjectURL(file);
  const name = scope.id.replace(/[^\p{L}\p{N}_-]+/gu, "_").slice(0, 60);
  el("a", { href, download: `${scope.kind}-${name}.jsonl` }).click();
  setTimeout(() => URL.revokeObjectURL(href), LINK_LIFETIME_MS);
  toast(`Exported ${counted(records, "record")}.`);
}
