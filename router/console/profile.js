// The profile, its versions, and editing it without overwriting someone else's change.

import { call, pages, parse } from "./api.js";
import { ask, field } from "./dialogs.js";
import { button, card, chip, details, el, empty, paged } from "./dom.js";
import { moment, shown, words } from "./format.js";

const TEXTS = ["name", "time_zone", "summary"];
const OBJECTS = ["preferences", "attributes"];

const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);

const pairs = (profile) =>
  OBJECTS.flatMap((name) => Object.entries(profile[name])).map(([key, value]) => [
    key,
    shown(value),
  ]);

export function profileCard(visit, profile) {
  const tags = [["time zone", profile.time_zone], ...pairs(profile)].filter(([, value]) => value);
  const text = profile.narrative || profile.summary;
  return card(
    "Profile",
    [
      profile.version > 0 &&
        el("span.muted", `Version ${profile.version} · `, moment(profile.updated_at)),
      button("Edit", () => edit(visit, profile), { symbol: "edit", kind: "small" }),
    ],
    el(
      "div.padded.stack",
      text ? el("p.text", text) : el("p.muted", "No narrative has been compiled yet."),
      tags.length > 0 &&
        el(
          "div.chips",
          tags.map(([key, value]) => chip([el("span.muted", key), " ", el("bdi", value)])),
        ),
    ),
  );
}

export async function profileTab(visit, profile) {
  const { scope } = visit;
  const version = (each) =>
    el(
      "li",
      el(
        "div.line",
        el("strong", `Version ${each.version}`),
        el("span.muted", moment(each.updated_at)),
      ),
      details([
        ...[...TEXTS, "narrative"].map((name) => [words(name), each[name]]),
        ...pairs(each),
      ]),
    );
  const compile = async () => {
    await call("compile_profile", { scope });
    await visit.refresh();
  };
  const versions = await paged(
    pages("list_profile_versions", "versions", { scope, page_size: 20 }),
    version,
    {
      list: el("ol.timeline"),
      nothing: empty("No versions yet", "Each change to the profile makes one."),
    },
  );
  return [
    profileCard(visit, profile),
    card("Versions", button("Compile now", compile, { kind: "small" }), versions),
  ];
}

// The JSON merge patch that turns `before` into `after`.
function patch(before, after) {
  if (!isObject(before) || !isObject(after)) return after;
  const changes = Object.keys({ ...before, ...after })
    .filter((key) => JSON.stringify(before[key]) !== JSON.stringify(after[key]))
    .map((key) => [key, Object.hasOwn(after, key) ? patch(before[key], after[key]) : null]);
  return Object.fromEntries(changes);
}

async function edit(visit, profile) {
  const json = (name) => JSON.stringify(profile[name], null, 2);
  const saved = await ask({
    title: "Edit profile",
    fields: [
      field("Name", "name", profile.name),
      field("Time zone", "time_zone", profile.time_zone, { placeholder: "Europe/Lisbon" }),
      field("Summary", "summary", profile.summary, { rows: 2 }),
      field("Preferences, as JSON", "preferences", json("preferences"), { rows: 4 }),
      field("Attributes, as JSON", "attributes", json("attributes"), { rows: 4 }),
    ],
    confirm: "Save",
    action(values) {
      for (const name of OBJECTS)
        values[name] = patch(profile[name], parse(values[name].trim() || "{}"));
      return call("update_profile", { scope: visit.scope, if_version: profile.version, ...values });
    },
  });
  if (saved) await visit.refresh();
}
