// A scope's background jobs. A failed one says why, and can be run again.

import { call, pages } from "./api.js";
import { button, card, el, empty, paged, row, table } from "./dom.js";
import { moment, state } from "./format.js";

export async function jobsTab({ scope, refresh }) {
  async function retry(job) {
    await call("retry_job", { scope, id: job.id });
    await refresh();
  }
  const render = (job) =>
    row([
      [el("strong", job.kind), job.error && el("p.problem", job.error)],
      state(job.state),
      el("span.muted", moment(job.created_at)),
      job.message_ids.length,
      job.learned,
      job.rejected,
      job.attempts,
      job.prompt_tokens + job.completion_tokens,
      job.state === "failed" && button("Retry", () => retry(job), { kind: "small" }),
    ]);
  const frame = table([
    "Job",
    "State",
    "Created",
    "Messages",
    "Learned",
    "Rejected",
    "Attempts",
    "Tokens",
    "",
  ]);
  const list = await paged(pages("list_jobs", "jobs", { scope }), render, {
    list: frame.querySelector("tbody"),
    frame,
    nothing: empty(
      "No recent jobs",
      "Learning from messages and compiling the profile appear here.",
    ),
  });
  return card("Jobs", button("Refresh", refresh, { kind: "small" }), list);
}
