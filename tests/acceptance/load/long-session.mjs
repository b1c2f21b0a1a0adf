// Cost as one session grows. Usage: long-session.mjs text|loop|images|big-input [WINDOW] [TURNS_A_BLOCK]
import { cost, each, isFlush, isSummary, KiB, metered, MiB, png, prose, round, world } from "../lib/stress.mjs";
import fs from "node:fs";
const mode = process.argv[2] ?? "text";
const read = { toolCalls: [{ name: "read", args: { path: "notes.txt" } }] };
let [rounds, calls, sent] = [1, 0, 0];
const [window = 200_000, turns = 100] = process.argv.slice(3).map(Number);
let done = 0;
const script = metered((request) => {
  calls += 1;
  sent += request.bytes;
  if (isSummary(request) || isFlush(request)) return { text: isFlush(request) ? "NO_REPLY" : prose(2000) };
  return done++ < rounds ? read : ((done = 0), { text: prose(600) });
}, window);
const config = () => ({ models: { providers: { mock: { models: [{ id: "main", input: ["text", "image"], contextWindow: window, maxTokens: 4096 }] } } } });
const w = await world(null, { script, config, record: false, files: { "notes.txt": prose(mode === "text" || mode === "loop" ? 40 * KiB : 200) } });
async function measure(label, count, work, per = count) {
  const before = cost(w.gateway);
  calls = sent = 0;
  for (let i = 0; i < count; i++) {
    const end = await work(i);
    if (end.status !== "ok") console.log(end);
  }
  const store = round(fs.statSync(`${w.gateway.state}/state.db`).size / MiB);
  console.log(label, JSON.stringify({ ...each(w.gateway, before, per), calls, sentKiB: round(sent / per / KiB), storeMiB: store }));
}
if (mode === "text") for (let block = 1; block <= 3; block++) await measure(`turns to ${block * turns}, each`, turns, (i) => w.turn("long", `Question ${i}`));
if (mode === "loop") for (rounds of [10, 99]) await measure(`${rounds} rounds, each`, 2, (i) => w.turn(`loop-${rounds}-${i}`, "Work"), 2 * rounds);
if (mode === "big-input") {
  rounds = 50;
  for (const size of [1, 60, 600]) await measure(`input of ${size} KiB, each round`, 1, () => w.turn(`big-${size}`, prose(size * KiB)), rounds);
}
if (mode === "images") {
  const attachments = [{ type: "image", mimeType: "image/png", fileName: "shot.png", content: png(MiB).toString("base64") }];
  for (const count of [0, 2, 18]) {
    rounds = 0;
    for (let i = 0; i < 2 && count; i++) await w.turn("photos", "Look", { attachments: Array(count / 2).fill(attachments[0]) });
    // CPU time comes in ticks of 10 ms, so a few turns would not show.
    await measure(`${count} more images: a text turn`, 60, () => w.turn("photos", "Thanks"));
    rounds = 3;
    await measure(`${count} more images: a tool round`, 1, () => w.turn("photos", "Work"), 4);
  }
}
await w.stop();
