// A chat. Stored messages are loaded, and only the response that is being written is streamed.

import { Offline, call, follow, post, randomId } from "./api.js";
import { composer } from "./composer.js";
import { h, patch } from "./dom.js";
import { address } from "./format.js";
import { failure, loading, refresh, repeat } from "./live.js";
import { markdown } from "./markdown.js";
import { messages, userMessage } from "./messages.js";
import { sessions } from "./sessions.js";
import { approvalCard } from "./waiting.js";
import { action, empty } from "./widgets.js";

/** The last `pages` pages of a session, as one. @param {string} session @param {number} pages */
async function load(session, pages) {
  const whole = await post("chat", { session });
  for (let loaded = 1; loaded < pages && whole.next; loaded++) {
    const older = await post("chat", { session, before: whole.next });
    [whole.messages, whole.next] = [[...older.messages, ...whole.messages], older.next];
  }
  // These may also come from a channel, a job or another client.
  const { runs } = await call("runs.list", { sessionKey: session, states: ["queued", "running", "parked"], limit: 1000 });
  const open = runs.findLast(({ startedAt }) => startedAt) ?? runs.at(-1);
  const isAsked = (/** @type {Approval} */ { request }) => open?.key === `${open?.source}:${request.runId}`;
  return { ...whole, open, approvals: open?.state === "parked" ? (await call("exec.approval.list")).filter(isAsked) : [] };
}

const abort = (/** @type {string | undefined} */ run) => call("runs.abort", { run }).then(() => {});

/** @param {Visit} visit */
function conversation({ id: session, query, signal }) {
  const [stored, written] = [h("div", { class: "stack" }, loading()), h("div", { class: "stack" })];
  const log = h("div", { class: "log", role: "log", "aria-label": "Messages", tabindex: 0 }, h("div", { class: "stack" }, stored, written));
  /** @type {Awaited<ReturnType<typeof load>> | undefined} */
  let shown;
  /** @type {{ run: string, after: number, blocks: MarkdownNode[] } | undefined} */
  let draft;
  let [pages, followed, attempt] = [1, "", { body: "", key: "" }];

  /** The same action has the same key until it has succeeded, so that a lost answer doubles nothing. @param {ChatAction} what */
  async function act(what) {
    const body = JSON.stringify(what);
    if (attempt.body !== body) attempt = { body, key: randomId() + randomId() };
    await post("send", { session, key: attempt.key, ...what });
    attempt = { body: "", key: "" };
    log.scrollTop = 0;
    refresh();
  }

  function drawDraft() {
    const [open, last] = [shown?.open, shown?.messages.at(-1)];
    const blocks = draft && draft.run === shown?.pending[0]?.run && (last?.id ?? 0) <= draft.after ? draft.blocks : [];
    const queued = shown?.pending.filter(({ run, hasStarted }) => !hasStarted && shown?.messages.every((message) => message.run !== run)) ?? [];
    patch(written, [
      blocks.length > 0 && h("article", { class: "message assistant", "aria-label": "The agent", "data-key": "draft" }, markdown(blocks)),
      shown?.approvals.map(approvalCard),
      queued.map((input) => userMessage(input.run, input, h("small", {}, "Queued"), action("Cancel", () => abort(input.run), "quiet"))),
      open && !shown?.approvals.length && h("a", { class: "loading", href: address("runs", open.key), "data-key": "working" }, "At work…"),
    ]);
  }

  /** Streams `run`. If that breaks off, the next load begins it anew. @param {string} run */
  async function stream(run) {
    followed = run;
    try {
      for await (const { after, kept, blocks } of follow(run, signal)) {
        if (after !== draft?.after) void reload();
        // A draft that has just been stored stays until its message is loaded.
        const isStored = draft?.run === run && after > draft.after && (shown?.messages.at(-1)?.id ?? 0) < after && !kept && !blocks.length;
        if (!isStored) draft = { run, after, blocks: [...(draft?.blocks.slice(0, kept) ?? []), ...blocks] };
        drawDraft();
      }
      refresh();
    } catch (error) {
      // A run that the gateway refuses to stream shows as it is stored.
      if (followed === run && (error instanceof Offline || error instanceof TypeError)) followed = "";
    }
  }

  const stop = action("Stop", () => abort(shown?.open?.key), "danger");
  stop.hidden = true;

  const reload = repeat(signal, 1500, async () => {
    try {
      shown = await load(session, pages);
    } catch (error) {
      if (!(shown && error instanceof Offline)) patch(stored, failure(error));
      return;
    }
    const { open, pending: [own] } = shown;
    patch(stored, [
      shown.next !== null && action("Show earlier messages", async () => void pages++, "quiet"),
      messages(shown.messages, open ? undefined : act),
      !open && !own && !shown.messages.length && empty("This chat is empty.", "Enter sends a message, and Shift+Enter begins a new line."),
    ]);
    drawDraft();
    stop.hidden = !open;
    if (own && own.run !== followed) void stream(own.run);
  });

  const back = h("a", { class: "back", href: address("chat", "", Object.fromEntries(query)) }, "Sessions");
  const head = h("header", {}, back, h("h1", { class: "line", tabindex: -1 }, session), h("a", { href: address("runs", "", { session }) }, "Runs"));
  return h("section", { class: "conversation" }, head, log, composer(session, act, stop));
}

/** @param {Visit} visit */
export const chat = (visit) => [
  sessions(visit),
  visit.id ? conversation(visit) : h("div", { class: "unchosen" }, empty("No chat is open.", "Choose a session, or start a new chat.")),
];
