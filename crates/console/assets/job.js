// One job, with its history.

import { call } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { address, duration, exact } from "./format.js";
import { editJob, taskOf } from "./job-form.js";
import { live } from "./live.js";
import { PAGE, action, badge, empty, facts, heading, offsetOf, pager, section, table, when } from "./widgets.js";

/** @param {Job} job */
export function scheduleOf({ schedule }) {
  if (schedule.kind === "every") return `Every ${duration(schedule.everyMs)}`;
  return schedule.kind === "at" ? `At ${exact(Date.parse(schedule.at))}` : [h("code", {}, schedule.expr), schedule.tz && ` ${schedule.tz}`];
}

/** @param {Job} job */
export const nextRunOf = ({ enabled, state }) => (state.runningAtMs ? badge("running") : enabled ? when(state.nextRunAtMs) : badge("off"));

/** @param {Job} job */
export const lastRunOf = ({ state }) => state.lastRunStatus && [badge(state.lastRunStatus), " ", when(state.lastRunAtMs)];

/** @param {Job} job */
export const runNow = ({ id }) =>
  action("Run now", async () => ((await call("cron.run", { id, mode: "force" })).reason === "already-running" ? "The job is running already." : "The job has started."));

/** @param {Job} job */
const remove = ({ id, name }) =>
  ask("Delete this job?", "Delete", h("p", {}, `${name} will not run again.`), () => call("cron.remove", { id }).then(() => (location.hash = address("jobs"))));

/** @param {JobRun[]} entries */
const history = (entries) =>
  table(entries, (entry) => `${entry.ts}:${entry.runAtMs}`, {
    Outcome: ({ summary, error, deliveryError }) => [h("span", { class: "line" }, summary ?? (error ? "" : "(no text)")), h("small", { class: "problem" }, error ?? deliveryError)],
    State: ({ status }) => status && badge(status),
    Began: ({ runAtMs, ts }) => when(runAtMs ?? ts),
    Took: ({ durationMs }) => durationMs !== undefined && duration(durationMs),
    Delivery: ({ deliveryStatus }) => deliveryStatus && deliveryStatus !== "not-requested" && badge(deliveryStatus),
  });

/** @param {Visit} visit */
export function job(visit) {
  const { id } = visit;
  const load = () => Promise.all([call("cron.get", { id }), call("cron.runs", { id, offset: offsetOf(visit), limit: PAGE })]);

  /** @param {[Job, Methods["cron.runs"]]} loaded */
  const render = ([shown, { entries, hasMore }]) => [
    heading(
      h("span", { class: "line" }, shown.name),
      runNow(shown),
      action("Edit", () => editJob(shown)),
      action(shown.enabled ? "Turn off" : "Turn on", () => call("cron.update", { id, patch: { enabled: !shown.enabled } }).then(() => {})),
      h("button", { class: "danger", onclick: () => remove(shown) }, "Delete"),
    ),
    facts([
      ["Schedule", scheduleOf(shown)],
      ["Next", nextRunOf(shown)],
      ["Last", lastRunOf(shown)],
      ["Agent", shown.agentId],
      ["Sends to", shown.delivery?.mode !== "none" && [shown.delivery?.channel, shown.delivery?.to].filter(Boolean).join(" ")],
    ]),
    section("Task", h("p", { class: "card text" }, taskOf(shown))),
    section("History", entries.length ? history(entries) : empty("The job has not run yet.", "Choose Run now to try it."), pager(visit, hasMore)),
  ];
  return [h("a", { class: "back", href: address("jobs") }, "All jobs"), live(visit.signal, load, render)];
}
