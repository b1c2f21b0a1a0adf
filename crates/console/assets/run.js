// One run, as a timeline.

import { call } from "./api.js";
import { h } from "./dom.js";
import { address, duration, exact, used } from "./format.js";
import { live } from "./live.js";
import { ownerOf, runTable } from "./runs.js";
import { isChat } from "./sessions.js";
import { action, badge, facts, heading, section } from "./widgets.js";

/** @typedef {{ kind: string, title: string, from: number, until: number, text?: string, note?: string, problems?: string[] }} Span */

/** @type {Record<string, [string, string]>} */
const PAUSES = {
  parked: ["Parked", "The run waited for an approval or for a call's result."],
  outage: ["Outage", "The run waited for its model's provider to come back."],
  crash: ["Crash", "The run's node stopped answering, and the run was started again from its last step."],
  handover: ["Handed over", "The run's node gave it back, as it does when it shuts down."],
};

/** A step's time runs from the step before, less any pause. @param {RunStep} step @param {RunPause[]} pauses @returns {Span} */
function stepSpan({ kind, name, at, durationMs, text, usage, isError, retries = [] }, pauses) {
  const from = Math.max(at - durationMs, ...pauses.map(({ until }) => until).filter((until) => until <= at));
  const title = name ?? kind.replace(/^./, (first) => first.toUpperCase());
  return { kind: isError ? "error" : kind, title, from, until: at, text, note: usage && used(usage), problems: retries.map((retry) => `Retried after ${retry}`) };
}

/** @param {RunDetails} run @returns {Span[]} */
function spansOf({ acceptedAt, startedAt, endedAt, ts, state, error, steps, pauses = [], deliveries = [] }) {
  // A crash is dated to the lease's last renewal, which steps may have followed.
  const stored = steps.map(({ at }) => at);
  const worked = [
    ...steps.filter(({ kind }) => kind !== "input").map((step) => stepSpan(step, pauses)),
    ...pauses.map(({ cause, from, until }) => ({ kind: cause, title: PAUSES[cause]?.[0] ?? cause, text: PAUSES[cause]?.[1], from: Math.max(from, ...stored.filter((at) => at < until)), until })),
  ].toSorted((a, b) => a.until - b.until);
  const last = worked.at(-1)?.until ?? startedAt ?? acceptedAt;
  const sent = deliveries.map(({ route, state: standing, createdAt, closedAt, preview, error: why }) => ({
    kind: why && standing !== "sent" ? "error" : "delivery",
    title: `Delivery to ${route.channel}`,
    from: createdAt,
    until: closedAt ?? ts,
    text: preview,
    note: standing,
    problems: why ? [why] : [],
  }));
  return [
    { kind: "wait", title: "Waited for its turn", from: acceptedAt, until: startedAt ?? endedAt ?? ts },
    ...worked,
    ...(state === "running" && last < ts ? [{ kind: "working", title: "At work", from: last, until: ts }] : []),
    ...(error && endedAt ? [{ kind: "error", title: `Ended: ${state}`, text: error, from: Math.min(last, endedAt), until: endedAt }] : []),
    ...sent,
  ];
}

/** @param {RunDetails} details */
function timeline(details) {
  const spans = spansOf(details);
  const whole = Math.max(1, ...spans.map(({ until }) => until - details.acceptedAt));
  const rows = spans.map(({ kind, title, from, until, text, note, problems = [] }) =>
    h("li", {},
      h("div", { class: "what" }, h("strong", {}, title), h("small", {}, [duration(until - from), note].filter(Boolean).join(" · "))),
      h("div", { class: "track", title: exact(from) }, h("span", { class: `bar ${kind}`, "--from": (from - details.acceptedAt) / whole, "--size": (until - from) / whole })),
      problems.map((problem) => h("p", { class: "problem" }, problem)),
      text && h("p", {}, text),
    ),
  );
  return h("ol", { class: "timeline card" }, rows);
}

/** @param {RunDetails} details */
function render(details) {
  const { key, sessionKey, parent, mergedInto, endedAt, children } = details;
  const link = (/** @type {string | undefined} */ other) => other && h("a", { class: "line", href: address("runs", other) }, other);
  const abort = action("Abort", () => call("runs.abort", { run: key }).then(() => "The run is told to stop."), "danger");
  const session = isChat(sessionKey) ? address("chat", sessionKey) : address("runs", "", { session: sessionKey });
  const isEmptied = details.startedAt && !details.steps.length;
  const gap = details.truncated ? "The run has more steps than are shown." : isEmptied && "The run's steps are no longer in its session, as after an edit.";
  return [
    heading(h("span", { class: "line" }, details.input || "(no text)"), !endedAt && abort),
    facts([
      ["State", badge(details.state)],
      ["Took", duration((endedAt ?? details.ts) - details.acceptedAt)],
      ["Used", used(details.usage)],
      ["Model", details.model],
      ["Source", details.source],
      ["For", ownerOf(details)],
      ["Arrived", exact(details.acceptedAt)],
      ["Session", h("a", { class: "line", href: session, title: sessionKey }, sessionKey)],
      ["Key", h("span", { class: "line", title: key }, key)],
      ["Started by", link(parent)],
      ["Merged into", link(mergedInto)],
    ]),
    section("Timeline", timeline(details), gap && h("p", { class: "muted" }, gap)),
    children && section("Sub-agents", runTable(children, details.ts)),
    section("Input", h("p", { class: "card text" }, details.input || "(no text)")),
    details.reply && section("Reply", h("p", { class: "card text" }, details.reply)),
  ];
}

/** @param {Visit} visit */
export const run = ({ id, signal }) => [h("a", { class: "back", href: address("runs") }, "All runs"), live(signal, () => call("runs.get", { run: id }), render, 1000)];
