// Episodes on a timeline, oldest first.

import { call, pages } from "./api.js";
import { button, card, chip, el, empty, iconButton, paged } from "./dom.js";
import { day, quote, words } from "./format.js";
import { forget } from "./removal.js";

export async function episodesTab(visit) {
  const list = await paged(
    pages("list_episodes", "episodes", { scope: visit.scope }),
    (it) => item(visit, it),
    {
      list: el("ol.timeline.dated"),
      nothing: empty("No episodes yet", "Life events and ongoing situations appear here."),
    },
  );
  return card("Episodes", null, list);
}

function item(visit, episode) {
  const lasts = episode.kind !== "event";
  const ongoing = lasts && !episode.resolved_at;
  async function toggle() {
    await call("update_episode", { scope: visit.scope, id: episode.id, resolved: ongoing });
    await visit.refresh();
  }
  return el(
    `li.${ongoing ? "ongoing" : ""}`,
    el("time", { title: episode.at }, day(episode.at)),
    el(
      "div.line",
      el("strong.text.grows", episode.summary),
      lasts && button(ongoing ? "Resolve" : "Reopen", toggle, { kind: "small" }),
      iconButton("trash", "Forget this episode", () => forget(visit, "episode", episode.id)),
    ),
    el(
      "div.chips",
      chip(ongoing ? `ongoing ${episode.kind}` : episode.kind, ongoing ? "warn" : "accent"),
      episode.resolved_at && chip(`resolved ${day(episode.resolved_at)}`, "good"),
      episode.grave && chip("in every recall", "bad"),
      episode.themes.map((theme) => chip(words(theme))),
    ),
    episode.sources
      .filter((source) => source.quote && !episode.summary.includes(source.quote))
      .map(quote),
  );
}
