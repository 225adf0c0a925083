// One user, group or organization: its heading and tabs. A tab is a function of the visit,
// {scope, signal, refresh}, to nodes.

import { atMost, call } from "./api.js";
import { button, chip, el, icon } from "./dom.js";
import { episodesTab } from "./episodes.js";
import { download } from "./export.js";
import { factsTab } from "./facts.js";
import { KINDS, linkTo } from "./format.js";
import { graphCard } from "./graph.js";
import { jobsTab } from "./jobs.js";
import { messagesTab } from "./messages.js";
import { profileCard, profileTab } from "./profile.js";
import { recallTab } from "./recall.js";
import { erase } from "./removal.js";
import { reviewQueue } from "./review.js";

const COUNTED_REVIEWS = 99;

const TABS = {
  overview: async (visit, profile) => [profileCard(visit, profile), await graphCard(visit)],
  facts: factsTab,
  episodes: episodesTab,
  messages: messagesTab,
  recall: recallTab,
  review: reviewQueue,
  profile: profileTab,
  jobs: jobsTab,
};

export async function scopePage(visit, tab) {
  const { scope } = visit;
  if (!Object.hasOwn(TABS, tab)) tab = "overview";
  const [profile, pending] = await Promise.all([
    call("get_profile", { scope }),
    atMost(COUNTED_REVIEWS, "list_facts", "facts", { scope, state: "pending" }),
  ]);
  const waiting = pending.items.length > 0 && tab !== "review";
  const tabs = Object.keys(TABS).map((name) =>
    el(
      "a",
      { href: linkTo(scope, name), "aria-current": name === tab && "page" },
      name[0].toUpperCase() + name.slice(1),
      name === "review" &&
        waiting &&
        chip(`${pending.items.length}${pending.more ? "+" : ""}`, "warn"),
    ),
  );
  const heading = el(
    "header.page-heading",
    el("span.avatar", icon(scope.kind)),
    el(
      "div",
      el("h1", el("bdi", profile.name || scope.id)),
      el("p.muted", `${KINDS[scope.kind]} · `, el("bdi", scope.id)),
    ),
    el(
      "span.line",
      button("Export", () => download(scope), { symbol: "download" }),
      button("Erase", () => erase(visit), { symbol: "trash", kind: "danger" }),
    ),
  );
  return [heading, el("nav.tabs", { "aria-label": "Tabs" }, tabs), await TABS[tab](visit, profile)];
}
