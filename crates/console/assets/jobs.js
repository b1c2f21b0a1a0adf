// The list of jobs, and the heartbeats.

import { call } from "./api.js";
import { h } from "./dom.js";
import { address } from "./format.js";
import { heartbeats } from "./heartbeats.js";
import { editJob } from "./job-form.js";
import { lastRunOf, nextRunOf, runNow, scheduleOf } from "./job.js";
import { live } from "./live.js";
import { PAGE, action, empty, field, filters, heading, offsetOf, pager, section, table } from "./widgets.js";

/** @param {Visit} visit */
export function jobs(visit) {
  const query = visit.query.get("search") || undefined;
  const load = () => call("cron.list", { query, enabled: "all", offset: offsetOf(visit), limit: PAGE });

  /** @param {Methods["cron.list"]} list */
  function render({ jobs: rows, hasMore }) {
    const list = table(rows, (job) => job.id, {
      Name: (job) => [h("a", { class: "line", href: address("jobs", job.id) }, job.name), h("small", { class: "line problem" }, job.state.lastError)],
      Schedule: scheduleOf,
      Next: nextRunOf,
      Last: lastRunOf,
      "": runNow,
    });
    const none = query ? empty("No job fits.", "Try a shorter search.") : empty("There are no jobs yet.", "Choose New job to have an agent do something on a schedule.");
    return [rows.length ? list : none, pager(visit, hasMore)];
  }
  return [
    heading("Jobs", action("New job", () => editJob(), "primary")),
    filters(visit, field("Search", h("input", { name: "search", type: "search", value: query }))),
    live(visit.signal, load, render),
    section("Heartbeats", heartbeats(visit)),
  ];
}
