// The shards, each one's share of the ring, and their jobs. It refreshes while it is in view.

import { call } from "./api.js";
import { drawer } from "./dialogs.js";
import { card, chip, details, el, fill, pageHeading, pressable, row, svg, table } from "./dom.js";
import { bytes, words } from "./format.js";

const REFRESH_MS = 5000;

const colour = (index) => `hsl(${(243 + index * 137.5) % 360} 62% 60%)`;
const number = (value = 0) => value.toLocaleString("en", { maximumFractionDigits: 1 });

export async function clusterPage(signal) {
  const [problem, body] = [el("p.banner"), el("div", await current())];
  async function update() {
    if (signal.aborted) return;
    try {
      if (!document.hidden && !document.querySelector("dialog")) fill(body, await current());
      fill(problem);
    } catch (error) {
      fill(problem, `These figures are out of date. ${error.message}`);
    }
    setTimeout(update, REFRESH_MS);
  }
  setTimeout(update, REFRESH_MS);
  return [pageHeading("Cluster", "Shards, ring balance and background jobs."), problem, body];
}

async function current() {
  // These figures are only shown, so rounding does no harm.
  const cluster = await call("get_cluster", {}, JSON.parse);
  const { shards } = cluster;
  const total = (read) => shards.reduce((sum, shard) => sum + (read(shard) ?? 0), 0);
  const tile = (label, value) => el("div.tile", el("small", label), el("strong", value));
  const moving = `Resizing from ${cluster.previous_size} to ${cluster.size} shards.`;
  const headings = ["Shard", "State", "Ring", "Cached", "Jobs", "Backup lag", "Disk free"];
  return [
    cluster.previous_size > 0 &&
      el("p.banner", `${moving} Scopes left to move: ${total((it) => it.scopes_to_move)}.`),
    el(
      "div.tiles",
      tile("Shards answering", `${total((it) => (it.error ? 0 : 1))} of ${shards.length}`),
      tile("Ring version", cluster.ring_version),
      tile("Jobs running", number(total((it) => it.stats.jobs_running))),
      tile("Jobs queued", number(total((it) => it.stats.jobs_queued))),
    ),
    el(
      "div.split.narrow-first",
      card("Ring balance", null, ring(cluster)),
      card("Shards", null, table(headings, shards.map(shardRow))),
    ),
  ];
}

function ring({ shards, size }) {
  let start = 0;
  const arcs = shards.map(({ name, share }, index) => {
    const dashes = { "stroke-dasharray": `${share * 0.985} 1`, "stroke-dashoffset": -start };
    start += share;
    const shape = { r: 42, pathLength: 1, transform: "rotate(-90)", stroke: colour(index) };
    return svg("circle", { ...shape, ...dashes }, svg("title", name));
  });
  const busiest = Math.max(...shards.map((shard) => shard.share)) * size;
  return svg(
    "svg.ring",
    { viewBox: "-50 -50 100 100", role: "img", "aria-label": "Each shard's share of the ring" },
    arcs,
    svg("text.figure", { y: 1 }, `${busiest.toFixed(2)}×`),
    svg("text", { y: 12 }, "largest over mean"),
  );
}

function health({ error, stats }) {
  if (error) return chip("down", "bad");
  if (stats.disk_full) return chip("disk full", "bad");
  if (stats.bucket_ok === 0) return chip("no bucket", "warn");
  return stats.failing_chores ? chip("upkeep failing", "warn") : chip("healthy", "good");
}

function shardRow(shard, index) {
  const { name, error, stats } = shard;
  const figures = [
    bytes(stats.cache_bytes ?? 0),
    number(stats.jobs_running + stats.jobs_queued),
    `${number(stats.shipping_lag_s)} s`,
    bytes(stats.disk_free_bytes ?? 0),
  ];
  const all = Object.keys(stats)
    .sort()
    .map((stat) => [words(stat), number(stats[stat])]);
  return row(
    [
      el("span.line", el("span.dot", { style: { background: colour(index) } }), el("strong", name)),
      health(shard),
      `${(shard.share * 100).toFixed(1)}%`,
      ...figures.map((figure) => (error ? "–" : figure)),
    ],
    pressable(() => drawer(name, error && el("p.problem", error), details(all))),
  );
}
