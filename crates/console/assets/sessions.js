// The list of sessions beside a chat.

import { call, randomId } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { address } from "./format.js";
import { live } from "./live.js";
import { PAGE, action, badge, empty, field, filters, offsetOf, pager, select, when } from "./widgets.js";

/** Nobody chats in the session of a job, a sub-agent or a tenant's user. @param {string} key */
export const isChat = (key) => !/^agent:(_users:|[^:]+:(cron|subagent|acp):)/.test(key);

async function newChat() {
  const { agents, defaultId } = await call("agents.list");
  const open = async (/** @type {string} */ agent) => void (location.hash = address("chat", `agent:${agent}:console:${randomId()}`));
  if (agents.length < 2) return open(defaultId);
  ask("New chat", "Start", field("Agent", select("agent", agents.map(({ id, name }) => [id, name ?? id]), defaultId)), (value) => open(value("agent")));
}

/** @param {Visit} visit */
export function sessions(visit) {
  const search = visit.query.get("search") || undefined;
  const load = () => call("sessions.list", { search, includeDerivedTitles: true, offset: offsetOf(visit), limit: PAGE });

  /** @param {Session} session */
  function item({ key, label, derivedTitle, agentId, updatedAt, hasActiveRun }) {
    const href = isChat(key) ? address("chat", key, Object.fromEntries(visit.query)) : address("runs", "", { session: key });
    const about = h("small", {}, agentId === "_users" ? "A tenant's user" : agentId, " · ", hasActiveRun ? badge("running") : when(updatedAt));
    return h("a", { href, title: key, "data-key": key, "aria-current": key === visit.id && "page" }, h("span", { class: "line" }, label ?? derivedTitle ?? key), about);
  }
  /** @param {Methods["sessions.list"]} list */
  const render = ({ sessions: rows, hasMore }) => [
    rows.length ? h("nav", { "aria-label": "Sessions" }, rows.map(item)) : empty(search ? "No session fits." : "There are no sessions yet.", "Choose New chat to begin one."),
    pager(visit, hasMore),
  ];
  const find = filters(visit, h("input", { name: "search", type: "search", value: search, placeholder: "Search sessions", "aria-label": "Search sessions" }));
  return h("aside", { class: "sessions stack" }, action("New chat", newChat, "primary"), find, live(visit.signal, load, render, 4000));
}
