// Each agent's heartbeat.

import { call } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { address, duration } from "./format.js";
import { live } from "./live.js";
import { action, badge, empty, field, table, when } from "./widgets.js";

/** @param {string} agentId */
async function editChecklist(agentId) {
  const place = { agentId, name: "HEARTBEAT.md" };
  const { file } = await call("agents.files.get", place);
  const text = field("HEARTBEAT.md", h("textarea", { name: "content", rows: 12 }, file.content), "The agent goes through this at each beat. The interval is in the config.");
  ask(`The checklist of ${agentId}`, "Save", text, (value) => call("agents.files.set", { ...place, content: value("content"), expectedHash: file.hash }));
}

/** @param {Heartbeat} heartbeat */
const actions = ({ agentId }) =>
  h("div", { class: "actions" },
    h("a", { class: "button", href: address("runs", "", { source: "heartbeat", agent: agentId }) }, "History"),
    action("Checklist", () => editChecklist(agentId)),
    action("Beat now", () => call("wake", { agentId, mode: "now", text: "The owner asks for a heartbeat now." }).then(() => "The agent is woken.")),
  );

/** @param {Methods["heartbeats.list"]} list */
function render({ enabled, agents }) {
  if (!agents.length) return empty("No agent has a heartbeat.", "Set ", h("code", {}, "agents.defaults.heartbeat.every"), " in the config.");
  const list = table(agents, (row) => row.agentId, {
    Agent: ({ agentId, last }) => [h("strong", {}, agentId), h("small", { class: "line" }, last && ["skipped", "failed"].includes(last.status) ? last.reason : last?.preview)],
    Schedule: ({ everyMs }) => (everyMs ? `Every ${duration(everyMs)}` : "When woken"),
    Next: ({ nextAt }) => (enabled ? when(nextAt) : badge("off")),
    Last: ({ last }) => last && [badge(last.status), " ", when(last.ts)],
    "": actions,
  });
  const toggle = action(enabled ? "Pause all heartbeats" : "Resume heartbeats", () => call("set-heartbeats", { enabled: !enabled }).then(() => {}));
  return [list, h("div", { class: "actions" }, toggle)];
}

/** @param {Visit} visit */
export const heartbeats = ({ signal }) => live(signal, () => call("heartbeats.list"), render);
