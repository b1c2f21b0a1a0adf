// Odd and large input.
import assert from "node:assert/strict";
import { test } from "node:test";
import { isFlush, isSummary, metered, MiB, prose, roundsOf, within, world } from "../lib/stress.mjs";

const provider = metered((request) => ({ text: isFlush(request) ? "NO_REPLY" : isSummary(request) ? "A summary." : "ok" }));

for (const size of [10, 24])
  test(`a message of ${size} MiB does not make the next turns costly or impossible`, async (t) => {
    const billed = [];
    const script = async (request) => {
      const reply = await provider(request);
      if (!reply.status) billed.push(request.tokens);
      return reply;
    };
    const w = await world(t, { script, record: false });
    const turns = [];
    for (const message of ["hi", prose(size * MiB).replace(/["\n]/g, " "), "hi", "hi"]) {
      const { status, error } = await w.turn("a", message).catch((error) => ({ status: "refused", error: error.message }));
      turns.push({ status, error: error?.slice(0, 70), calls: billed.length, tokens: billed.splice(0).reduce((a, b) => a + b, 0) });
    }
    t.diagnostic(JSON.stringify(turns));
    assert.ok(turns.slice(2).every(({ status, tokens }) => status === "ok" && tokens < 400_000), JSON.stringify(turns.slice(2)));
  });

test("half an emoji in a message, as JavaScript's slice leaves it, is taken", async (t) => {
  const w = await world(t);
  assert.equal((await w.turn("a", "Look 🦀".slice(0, 6))).status, "ok");
});

test("half an emoji in a Telegram update does not lose the message", async (t) => {
  const w = await world(t, { users: [1] });
  w.telegram.receive({ from: 1, text: "Look 🦀".slice(0, 6) });
  assert.ok(await within(4000, () => w.telegram.sent.length), `confirmed: ${!w.telegram.pending.length}; ${w.gateway.log()}`);
});

test("an emoji that a provider's stream splits between two events arrives", async (t) => {
  const w = await world(t, { script: () => ({ chunks: ["Look \ud83e", "\udd80"] }) });
  const end = await w.wait(await w.start("a", "hi"), 10_000);
  assert.equal(end.status, "ok", `${w.model.requests.length} model calls so far`);
});

test("NUL, long keys and odd text are taken or refused, and never break a session", async (t) => {
  const script = (request) => (request.turn.includes("tool") && !roundsOf(request) ? { toolCalls: [{ name: "exec", args: { command: "printf 'a\\0b\\xff\\xfe'" } }, { name: "nul\0tool", args: { "\0": "\0" } }, { name: "write", args: { path: "x", content: "\ud83e" } }] } : { text: "a\0b \ufffe \u202e" });
  const w = await world(t, { script, users: [1] });
  const noise = (length) => Array.from({ length }, (_, i) => String.fromCodePoint(0x20000 + ((i * 7919) % 40000))).join("");
  const tries = {
    tools: () => w.turn("a", "tool"),
    nul: () => w.turn("a", "a\0b"),
    nulPrompt: () => w.turn("a", "hi", { extraSystemPrompt: "a\0b" }),
    nulKey: () => w.turn("a\0b", "hi"),
    key400: () => w.turn(noise(400), "hi", { idempotencyKey: noise(512) }),
    key1M: () => w.turn("k".repeat(MiB), "hi"),
    label: () => w.call("sessions.patch", { key: "agent:main:a", label: noise(512) }),
    search: () => w.call("sessions.list", { search: "a\0%_\\" }),
    event: () => w.call("system-event", { text: "a\0b", sessionKey: "agent:main:a" }),
    send: () => w.call("send", { channel: "telegram", to: "1", message: "a\0b", idempotencyKey: noise(512) }),
    job: () => w.call("cron.add", { name: `n\0${noise(100)}`, sessionTarget: `session:${noise(400)}`, wakeMode: "now", payload: { kind: "agentTurn", message: "a\0b" }, delivery: { mode: "none" }, schedule: { kind: "every", everyMs: 1000 } }),
    timeout: () => w.turn("a", "hi", { timeout: Number.MAX_SAFE_INTEGER }),
    wait: () => w.call("agent.wait", { runId: "a\0b", timeoutMs: 10 }),
    history: () => w.call("chat.history", { sessionKey: "agent:main:a", offset: Number.MAX_SAFE_INTEGER }),
    after: () => w.turn("a", "hi"),
  };
  const outcomes = {};
  for (const [name, attempt] of Object.entries(tries)) outcomes[name] = await attempt().then((result) => result.status ?? "ok", (error) => error.gatewayCode ?? error.message);
  t.diagnostic(JSON.stringify(outcomes));
  assert.deepEqual(Object.entries(outcomes).filter(([, outcome]) => !["ok", "INVALID_REQUEST", "timeout"].includes(outcome)), []);
});
