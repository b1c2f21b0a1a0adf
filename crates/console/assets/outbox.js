// The messages that are owed to chats.

import { call } from "./api.js";
import { h } from "./dom.js";
import { address } from "./format.js";
import { live } from "./live.js";
import { PAGE, action, badge, empty, field, filters, heading, offsetOf, pager, select, table, when } from "./widgets.js";

const NOT_ARRIVED = ["failed", "unknown", "sending", "pending"];

/** @param {Delivery} delivery */
const retry = ({ key, state }) =>
  ["failed", "unknown"].includes(state) && action("Retry", () => call("outbox.retry", { key }).then(() => "It will be sent again."));

/** @param {Delivery} delivery */
const problemOf = ({ state, error }) => [error, state === "unknown" && "It may have arrived, so a retry may double it."].filter(Boolean).join(" ");

/** @param {Visit} visit */
export function outbox(visit) {
  const state = visit.query.get("state");
  const load = () => Promise.all((state ? [state] : NOT_ARRIVED).map((one) => call("outbox.list", { state: one, offset: offsetOf(visit), limit: PAGE + 1 })));

  /** @param {Delivery[][]} byState */
  function render(byState) {
    const rows = byState.flatMap((some) => some.slice(0, PAGE));
    const list = table(rows, (row) => `${row.state}:${row.key}`, {
      Message: (row) => [h("span", { class: "line" }, row.preview || "(no text)"), h("small", { class: "problem" }, problemOf(row))],
      State: (row) => badge(row.state),
      To: ({ route }) => h("span", { class: "line short" }, [route.channel, route.to].filter(Boolean).join(" ")),
      Queued: (row) => when(row.createdAt),
      Parts: (row) => row.parts > 0 && `${row.partsSent} of ${row.parts}`,
      "": retry,
    });
    const none = empty(state ? `No message is ${state}.` : "Every message has arrived.", "If replies are missing, look at the ", h("a", { href: address("channels") }, "channels"), ".");
    return [rows.length ? list : none, pager(visit, byState.some(({ length }) => length > PAGE))];
  }
  const states = select("state", [["", "Not arrived"], ...NOT_ARRIVED, "sent", "suppressed"], state);
  return [heading("Outbox"), filters(visit, field("State", states)), live(visit.signal, load, render)];
}
