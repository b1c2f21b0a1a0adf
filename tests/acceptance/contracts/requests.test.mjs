// The gateway's requests, checked by the TypeScript compiler against the types of each vendor's own SDK.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { test } from "node:test";
import ts from "typescript";
import { png, world } from "../lib/stress.mjs";

const sse = (...events) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
const block = (content_block) => ({ type: "content_block_start", content_block });

/** Each format's request type, and a response that has reasoning and then either a call or text. */
const FORMATS = {
  "openai-completions": {
    type: `import("openai/resources/chat/completions").ChatCompletionCreateParamsStreaming`,
    reply: (calls) => sse({ choices: [{ finish_reason: "stop", delta: calls ? { tool_calls: [{ id: "c", function: { name: "ls", arguments: "{}" } }] } : { content: "ok" } }] }),
  },
  "openai-responses": {
    type: `import("openai/resources/responses/responses").ResponseCreateParamsStreaming`,
    reply: (calls) => {
      const said = (phase) => ({ type: "message", phase, content: [{ text: "ok" }] });
      const last = calls ? { type: "function_call", call_id: "c", name: "ls", arguments: "{}" } : said("final_answer");
      return sse({ type: "response.completed", response: { output: [{ type: "reasoning", id: "r", encrypted_content: "x" }, said("commentary"), last] } });
    },
  },
  "anthropic-messages": {
    type: `import("@anthropic-ai/sdk/resources/beta/messages/messages").MessageCreateParamsStreaming`,
    reply: (calls) => sse(block({ type: "thinking", thinking: "hm", signature: "s" }), block(calls ? { type: "tool_use", id: "c", name: "ls", input: {} } : { type: "text", text: "ok" }), { type: "message_stop" }),
  },
  ollama: {
    // The server's own type, in api/types.go, has these fields too, and takes any JSON Schema.
    type: `Omit<import("ollama").ChatRequest, "messages" | "tools"> & { truncate: boolean; shift: boolean; tools: { type: string; function: object }[];
      messages: (Omit<import("ollama").Message, "tool_calls"> & { tool_call_id?: string; tool_calls?: (import("ollama").ToolCall & { id: string })[] })[] }`,
    reply: (calls) => JSON.stringify({ done: true, message: { thinking: "hm", ...(calls ? { tool_calls: [{ function: { name: "ls", arguments: {} } }] } : { content: "ok" }) } }),
  },
};

/** What the compiler objects to in `bodies`. */
function objections(name, type, bodies) {
  fs.writeFileSync(`${name}.mts`, `export const bodies: (${type})[] = ${JSON.stringify(bodies)};`);
  const options = { strict: true, noEmit: true, skipLibCheck: true, types: [], module: ts.ModuleKind.NodeNext, target: ts.ScriptTarget.ES2022 };
  const program = ts.createProgram([`${name}.mts`], options);
  return program.getSemanticDiagnostics(program.getSourceFile(`${name}.mts`)).map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, "\n").slice(-600));
}

for (const [api, { type, reply }] of Object.entries(FORMATS))
  test(`requests in the format ${api} have the types of its SDK`, async (t) => {
    const bodies = [];
    const server = http.createServer(async (request, response) => {
      const body = JSON.parse(Buffer.concat(await request.toArray()).toString() || "{}");
      if (!body.stream) return response.writeHead(404).end();
      response.writeHead(200, { "content-type": "text/event-stream" }).end(reply(bodies.push(body) === 1));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    t.after(() => server.close().closeAllConnections());
    const model = { id: "claude-opus-5", reasoning: true, contextWindow: 200_000, maxTokens: 32_000 };
    const vendor = { api, baseUrl: `http://127.0.0.1:${server.address().port}/v1`, apiKey: "key", models: [model] };
    // Anthropic's SDK has dropped these two, which only its older models take. They are sent only if set.
    const sampling = api === "anthropic-messages" ? {} : { temperature: 0.5, topP: 0.5 };
    const defaults = { model: { primary: "vendor/claude-opus-5" }, fastModeDefault: true, params: { ...sampling, stop: ["END"] } };
    const w = await world(t, { config: { models: { providers: { vendor } }, agents: { defaults } } });
    const attachments = [{ type: "image", mimeType: "image/png", fileName: "dot.png", content: png(16).toString("base64") }];
    assert.equal((await w.turn("a", "Look.", { attachments })).status, "ok");
    assert.equal((await w.turn("a", "Thanks.", { thinking: "off" })).status, "ok");

    assert.equal(bodies.length, 3);
    const found = objections(api, type, [...bodies, { ...bodies[0], no_such_field: true }]);
    assert.deepEqual(found.map((objection) => (objection.includes("no_such_field") ? "the control" : objection)), ["the control"]);
  });
