// All that waits for a person's decision.

import { call, post } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { address } from "./format.js";
import { live } from "./live.js";
import { PAGE, action, empty, field, heading, offsetOf, pager, section, select, when } from "./widgets.js";

export async function loadWaits() {
  const [approvals, calls, { requests: strangers }, { pending: devices }] = await Promise.all([
    call("exec.approval.list"),
    call("calls.list"),
    call("channels.pairing.list"),
    call("device.pair.list"),
  ]);
  return { approvals, calls, strangers, devices };
}

/** @param {string} key @param {Child} what @param {Child} about @param {Child[]} actions */
const card = (key, what, about, ...actions) =>
  h("article", { class: "card stack request", "data-key": key }, what, h("p", { class: "muted" }, about), h("div", { class: "actions" }, actions));

/** @param {Approval} approval */
export function approvalCard({ id, expiresAtMs, request: { command, cwd, warningText, sessionKey, runId } }) {
  const decide = (/** @type {string} */ decision) => () => call("exec.approval.resolve", { id, decision }).then(() => {});
  return card(
    id,
    [h("strong", {}, `This call needs approval${warningText ? `: ${warningText}` : "."}`), h("pre", {}, command)],
    [cwd && `In ${cwd}. `, runId && [h("a", { href: address("runs", runId) }, sessionKey ?? "The run"), " asks. "], "It lapses ", when(expiresAtMs), "."],
    action("Allow", decide("allow-once"), "primary"),
    action("Always allow", decide("allow-always")),
    action("Deny", decide("deny"), "danger"),
  );
}

/** @param {DeferredCall} deferred */
function callCard({ key, run, tool, arguments: given, expiresAt }) {
  const fields = () => [field("Outcome", select("outcome", ["success", "failure"])), field("Result", h("textarea", { name: "text", rows: 5, required: true }), "The model is shown this text.")];
  const onclick = () => ask(`The result of ${tool}`, "Send", fields(), (value) => post("resolve", { key, text: value("text"), isError: value("outcome") === "failure" }));
  const about = [h("a", { href: address("runs", run) }, "The run"), " stops waiting ", when(expiresAt), "."];
  return card(key, [h("strong", {}, tool), h("pre", {}, given)], about, h("button", { class: "primary", onclick }, "Give a result"));
}

/** @param {Stranger} stranger */
function strangerCard({ requestId, channel, accountId, channelLabel, senderLabel, senderId, expiresAt }) {
  const params = { requestId, channel, accountId };
  return card(
    requestId,
    h("strong", {}, `${senderLabel} wants to write on ${channelLabel}.`),
    [`The sender's id is ${senderId}. The request lapses `, when(Date.parse(expiresAt)), "."],
    action("Let in", () => call("channels.pairing.approve", params).then(() => "The sender may now write."), "primary"),
    action("Dismiss", () => call("channels.pairing.dismiss", params).then(() => {})),
  );
}

/** @param {Device} device */
const deviceCard = ({ requestId, deviceId, displayName, clientId, platform, scopes, remoteIp }) =>
  card(
    requestId,
    h("strong", {}, `The device ${displayName ?? clientId} wants to connect.`),
    `It runs on ${platform}${remoteIp ? ` at ${remoteIp}` : ""}, has the id ${deviceId}, and asks for ${scopes.join(", ") || "no scope"}.`,
    action("Pair", () => call("device.pair.approve", { requestId }).then(() => "The device is paired."), "primary"),
    action("Reject", () => call("device.pair.reject", { requestId }).then(() => {})),
  );

/** @param {Visit} visit */
export function waiting(visit) {
  const offset = offsetOf(visit);
  /** @template T @param {T[]} all */
  const page = (all) => all.slice(offset, offset + PAGE);

  /** @param {Awaited<ReturnType<typeof loadWaits>>} waits */
  function render(waits) {
    const groups = Object.entries({
      Approvals: page(waits.approvals).map(approvalCard),
      "Deferred calls": page(waits.calls).map(callCard),
      "Pairing requests": [...page(waits.strangers).map(strangerCard), ...page(waits.devices).map(deviceCard)],
    }).filter(([, cards]) => cards.length);
    return [
      groups.map(([title, cards]) => section(title, cards)),
      !groups.length && empty("Nothing waits for you.", "Approvals, deferred calls and pairing requests appear here."),
      pager(visit, Object.values(waits).some(({ length }) => length > offset + PAGE)),
    ];
  }
  return [heading("Waiting"), live(visit.signal, loadWaits, render)];
}
