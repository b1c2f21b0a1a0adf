// What an idle gateway has run: its start, one turn, and half a minute of its timers.
import { sleep, world } from "../lib/stress.mjs";

const w = await world(null, { script: () => ({ chunks: ["Hello", " there."] }) });
try {
  await w.call("chat.send", { sessionKey: "agent:main:first", message: "Hello.", idempotencyKey: "first" });
  await w.client.event("chat", ({ state }) => state === "final");
  await sleep(35_000);
  // A profiler writes what it has seen when its program ends in order.
  await w.gateway.kill("SIGTERM");
} finally {
  await w.stop();
}
