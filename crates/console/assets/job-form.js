// The form that creates a job or edits one. An edit sends only what was changed.

import { call } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { UNITS, address } from "./format.js";
import { field, select } from "./widgets.js";

/** @param {Job} job */
export const taskOf = ({ payload }) => (payload.kind === "agentTurn" ? payload.message : payload.kind === "systemEvent" ? payload.text : payload.argv.join(" "));

/** The form's values for `job`. @param {Job | undefined} job @param {string} agent */
function valuesOf(job, agent) {
  const schedule = job?.schedule;
  const everyMs = schedule?.kind === "every" ? schedule.everyMs : 3_600_000;
  const [, unit] = UNITS.find(([, size]) => everyMs % size === 0) ?? ["s", 1000];
  const at = new Date(schedule?.kind === "at" ? schedule.at : Date.now() + 3_600_000);
  const delivery = job?.delivery?.mode === "announce" ? job.delivery : undefined;
  return {
    name: job?.name ?? "",
    agent: job?.agentId ?? agent,
    task: job ? taskOf(job) : "",
    kind: schedule?.kind ?? "cron",
    expr: schedule?.kind === "cron" ? schedule.expr : "0 8 * * *",
    tz: schedule?.kind === "cron" ? (schedule.tz ?? "") : Intl.DateTimeFormat().resolvedOptions().timeZone,
    every: String(everyMs / unit),
    unit: String(unit),
    at: new Date(at.getTime() - at.getTimezoneOffset() * 60_000).toISOString().slice(0, 16),
    channel: delivery ? (delivery.channel ?? "last") : "",
    to: delivery?.to ?? "",
  };
}

/** @param {(name: string) => string} value @returns {Schedule} */
function scheduleFrom(value) {
  if (value("kind") === "every") return { kind: "every", everyMs: Math.round(Number(value("every")) * Number(value("unit"))) };
  if (value("kind") === "at") return { kind: "at", at: new Date(value("at")).toISOString() };
  return { kind: "cron", expr: value("expr"), tz: value("tz").trim() || undefined };
}

/** A thread belongs to its chat, and an account to its channel. @param {(name: string) => string} value @param {Job | undefined} job */
function deliveryFrom(value, job) {
  const [channel, to] = [value("channel"), value("to").trim()];
  if (!channel) return { mode: "none" };
  if (!job) return { mode: "announce", channel, to: to || undefined };
  return { mode: "announce", channel, to: to || null, threadId: null, ...(channel !== job.delivery?.channel && { accountId: null }) };
}

/** @param {ReturnType<typeof valuesOf>} values */
function scheduleFields(values) {
  const input = (/** @type {keyof typeof values} */ name, more = {}) => h("input", { name, value: values[name], required: true, ...more });
  const groups = Object.entries({
    cron: [field("Expression", input("expr")), field("Time zone", input("tz", { required: false }))],
    every: [field("Every", input("every", { type: "number", min: 0, step: "any" })), field("Unit", select("unit", UNITS.map(([name, size]) => [String(size), name]), values.unit))],
    at: [field("Time", input("at", { type: "datetime-local" }))],
  }).map(([name, fields]) => h("fieldset", { name, class: "pair" }, fields));
  const kind = select("kind", [["cron", "By a cron expression"], ["every", "At an interval"], ["at", "Once"]], values.kind);
  const show = () => groups.forEach((group) => (group.hidden = group.disabled = group.name !== kind.value));
  kind.addEventListener("change", show);
  show();
  return [field("Schedule", kind), groups];
}

/** @param {Job} [job] Without one, the form creates a job. */
export async function editJob(job) {
  const [{ agents, defaultId }, { channelOrder }] = await Promise.all([call("agents.list"), call("channels.status")]);
  const values = valuesOf(job, defaultId);
  const kind = job?.payload.kind ?? "agentTurn";
  const channels = [...new Set([...channelOrder, values.channel])].filter(Boolean);
  const fields = [
    h("div", { class: "pair" }, field("Name", h("input", { name: "name", value: values.name, required: true })), field("Agent", select("agent", [...new Set([values.agent, ...agents.map(({ id }) => id)])], values.agent))),
    field("Task", h("textarea", { name: "task", rows: 4, required: true, readonly: kind === "command" }, values.task)),
    scheduleFields(values),
    kind !== "systemEvent" &&
      h("div", { class: "pair" }, field("Send the answer to", select("channel", [["", "No chat"], ...channels], values.channel)), field("Chat", h("input", { name: "to", value: values.to, placeholder: "Its id on the channel" }))),
  ];

  ask(job ? "Edit the job" : "New job", "Save", fields, async (value) => {
    const differs = (/** @type {(keyof typeof values)[]} */ ...names) => !job || names.some((name) => value(name) !== values[name]);
    const scheduleNames = /** @type {const} */ ({ cron: ["expr", "tz"], every: ["every", "unit"], at: ["at"] })[values.kind];
    const patch = {
      ...(differs("name") && { name: value("name") }),
      ...(differs("agent") && { agentId: value("agent") }),
      ...(differs("task") && kind !== "command" && { payload: { kind, [kind === "agentTurn" ? "message" : "text"]: value("task") } }),
      ...(differs("kind", ...scheduleNames) && { schedule: { ...(!differs("kind") && job?.schedule), ...scheduleFrom(value) } }),
      ...(differs("channel", "to") && kind !== "systemEvent" && { delivery: deliveryFrom(value, job) }),
    };
    if (job) await call("cron.update", { id: job.id, patch, expectedConfigRevision: job.configRevision });
    else location.hash = address("jobs", (await call("cron.add", { ...patch, sessionTarget: "isolated" })).id);
  });
}
