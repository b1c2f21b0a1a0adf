// Large input.
import assert from "node:assert/strict";
import { test } from "node:test";
import { isFlush, isSummary, metered, MiB, prose, world } from "../lib/stress.mjs";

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
