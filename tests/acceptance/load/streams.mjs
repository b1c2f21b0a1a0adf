// How many bytes each of the web protocols sends for one streamed reply.
// Usage: run BINARY load/streams.mjs [REPLY_BYTES] [SECONDS]
import { TOKEN, startGateway } from "../lib/gateway.mjs";
import { startModel } from "../lib/model.mjs";
import { EVERY_PROTOCOL, bearer } from "../lib/users.mjs";

const [bytes = 8000, seconds = 20] = process.argv.slice(2).map(Number);
const word = "word ";
const chunks = Array(bytes / word.length).fill(word);
const model = await startModel(() => ({ chunks, gapMs: (seconds * 1000) / chunks.length }), { record: false });
const gateway = await startGateway({ model, config: EVERY_PROTOCOL });

async function measure([route, body]) {
  const headers = { ...bearer(TOKEN), "content-type": "application/json" };
  const response = await fetch(`http://127.0.0.1:${gateway.port}${route}`, { method: "POST", headers, body: JSON.stringify(body) });
  const text = await response.text();
  if (text.split("word").length <= chunks.length) throw new Error(`${route} did not send the whole reply: ${text.slice(0, 300)}`);
  console.log(`${route}: ${(text.length / bytes).toFixed(1)} times the reply`);
}

try {
  const message = { id: "m", role: "user", content: "Tell me" };
  const requests = {
    "/ai/chat": { id: "a", trigger: "submit-message", messages: [{ id: "m", role: "user", parts: [{ type: "text", text: "Tell me" }] }] },
    "/ag-ui": { threadId: "b", runId: "r", messages: [message], tools: [], context: [] },
    "/v1/chat/completions": { model: "openclaw", stream: true, messages: [message] },
    "/v1/responses": { model: "openclaw", stream: true, input: "Tell me" },
  };
  await Promise.all(Object.entries(requests).map(measure));
} finally {
  await gateway.stop();
  model.stop();
}
