// The provider goes away for a moment, and comes back.
import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { test } from "node:test";
import { freePort } from "../lib/gateway.mjs";
import { fakeClock, roundsOf, sleep, until, within, world } from "../lib/stress.mjs";

/** A world whose provider refuses connections for `outage(ms)`. */
async function flaky(t, options) {
  const [port, sockets] = [await freePort(), new Set()];
  const w = await world(t, { ...options, config: { models: { providers: { mock: { baseUrl: `http://127.0.0.1:${port}/v1` } } } } });
  const relay = net.createServer((socket) => {
    const upstream = net.connect(new URL(w.model.url).port, "127.0.0.1");
    for (const end of [socket, upstream]) sockets.add(end.on("error", () => {}));
    socket.pipe(upstream).pipe(socket);
  });
  const open = () => once(relay.listen(port, "127.0.0.1"), "listening");
  t.after(() => relay.close());
  await open();
  w.outage = async (ms) => (relay.close(), sockets.forEach((socket) => socket.destroy()), await sleep(ms), open());
  return w;
}

test("a run of many rounds outlives five seconds without its provider", async (t) => {
  const script = async (request) => (roundsOf(request) < 40 ? (await sleep(20), { toolCalls: [{ name: "ls", args: {} }] }) : { text: "done" });
  const w = await flaky(t, { script });
  const ending = w.turn("a", "Work").then((end) => ({ ...end, at: performance.now() }));
  await until(() => w.model.requests.length > 30);
  const began = performance.now();
  await w.outage(5000);
  const end = await ending;
  assert.equal(end.status, "ok", `after ${Math.round(end.at - began)} ms: ${end.error}`);
});

test("a chat message that comes during ten seconds without a provider that worked before is answered", async (t) => {
  const w = await flaky(t, { users: [1] });
  await w.turn("a", "hi");
  const outage = w.outage(10_000);
  w.telegram.receive({ from: 1, text: "hi" });
  await outage;
  await within(15_000, () => w.telegram.textsTo(1).includes("ok"));
  assert.deepEqual(w.telegram.textsTo(1), ["ok"]);
});

test("a chat message that comes during three minutes of HTTP 503 is answered", async (t) => {
  const clock = fakeClock(t);
  let seconds = 0;
  const w = await world(t, { users: [1], env: clock.env, script: () => (seconds < 180 ? { status: 503 } : { text: "ok" }) });
  w.telegram.receive({ from: 1, text: "hi" });
  await until(() => w.model.requests.length);
  for (; seconds < 300 && !w.telegram.sent.length; seconds += 2) {
    clock.pass(2000);
    await w.call("health");
    await sleep(80);
  }
  assert.deepEqual(w.telegram.textsTo(1), ["ok"], `after about ${seconds} s and ${w.model.requests.length} calls: ${w.telegram.textsTo(1)}`);
});
