// The list of runs.

import { call } from "./api.js";
import { h } from "./dom.js";
import { address, duration, used, varied } from "./format.js";
import { live } from "./live.js";
import { PAGE, badge, empty, field, filters, heading, select, table, when } from "./widgets.js";

const STATES = ["queued", "running", "parked", "merged", "ok", "error", "aborted", "timeout", "dropped"];
const SOURCES = ["chat", "agent", "user", "channel", "cron", "heartbeat", "task", "announce", "compact", "flush", "said", "erase"];

/** @param {RunRow} run */
export const ownerOf = ({ tenant, user, agentId }) => (tenant ? `${tenant} / ${user}` : agentId);

/** @param {RunRow[]} rows @param {number} now */
export const runTable = (rows, now) =>
  table(rows, (run) => run.key, {
    Input: (run) => [h("a", { class: "line", href: address("runs", run.key) }, run.input || "(no text)"), run.error && h("small", { class: "line problem" }, run.error)],
    State: (run) => badge(run.state),
    Source: (run) => run.source,
    For: (run) => h("span", { class: "line short" }, ownerOf(run)),
    Arrived: (run) => when(run.acceptedAt),
    Took: (run) => duration((run.endedAt ?? now) - run.acceptedAt),
    Used: (run) => used(run.usage),
  });

/** @param {Visit} visit */
export function runs(visit) {
  const given = (/** @type {string} */ name) => visit.query.get(name) || undefined;
  const text = (/** @type {string} */ name) => h("input", { name, value: given(name), placeholder: "Any" });
  const [state, after] = [given("state"), given("after")];
  const wanted = { states: state && [state], source: given("source"), agentId: given("agent"), tenant: given("tenant"), sessionKey: given("session") };

  /** @param {Methods["runs.list"]} list */
  function render({ runs: rows, next, ts }) {
    const link = (/** @type {string} */ label, /** @type {string} */ to) => h("a", { class: "button", href: varied(visit, { after: to }) }, label);
    const pages = h("nav", { class: "actions", "aria-label": "Pages" }, after && link("Newest", ""), next && link("Older", next));
    if (rows.length) return [runTable(rows, ts), pages];
    if (next) return [empty("None of these 3,000 runs fits.", "Older ones may."), pages];
    if (after || Object.values(wanted).some(Boolean)) return empty("No run fits.", h("a", { href: address("runs") }, "Clear the filters."));
    return empty("There are no runs yet.", h("a", { href: address("chat") }, "Start a chat"), ", and its run appears here.");
  }

  const fields = [
    field("State", select("state", [["", "Any"], ...STATES], state)),
    field("Source", select("source", [["", "Any"], ...SOURCES], given("source"))),
    field("Agent", text("agent")),
    field("Tenant", text("tenant")),
    field("Session", text("session")),
  ];
  return [heading("Runs"), filters(visit, ...fields), live(visit.signal, () => call("runs.list", { ...wanted, after, limit: PAGE }), render)];
}
