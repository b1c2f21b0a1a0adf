// The accounts on chat platforms.

import { call } from "./api.js";
import { h } from "./dom.js";
import { live } from "./live.js";
import { badge, empty, heading, table } from "./widgets.js";

/** @param {Account} account */
const stateOf = ({ enabled, running, connected }) => (!enabled ? "off" : !running ? "stopped" : connected === false ? "connecting" : "connected");

/** @param {Methods["channels.status"]} status */
function render({ channelOrder, channelLabels, channelAccounts }) {
  const rows = channelOrder.flatMap((channel) => (channelAccounts[channel] ?? []).map((account) => ({ ...account, channel })));
  if (!rows.length) return empty("No channel is set up.", "Add one under ", h("code", {}, "channels"), " in the config, and it appears here.");
  return table(rows, (row) => `${row.channel}/${row.accountId}`, {
    Channel: (row) => [h("strong", {}, channelLabels[row.channel] ?? row.channel), h("small", { class: "problem" }, row.lastError)],
    Account: (row) => row.accountId,
    State: (row) => badge(stateOf(row)),
  });
}

/** @param {Visit} visit */
export const channels = ({ signal }) => [heading("Channels"), live(signal, () => call("channels.status"), render)];
