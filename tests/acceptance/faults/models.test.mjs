// Faults that users of other assistants have met with local and third-party models.
import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import path from "node:path";
import { test } from "node:test";
import zlib from "node:zlib";
import { connect, until } from "../lib/client.mjs";
import { merge, provider, startGateway } from "../lib/gateway.mjs";
import { startModel, textOf } from "../lib/model.mjs";
import { conversationOf, imagesOf } from "../lib/rpc-helpers.mjs";
import { startTelegram, telegramConfig } from "../lib/telegram.mjs";

const WAIT_MS = 120_000;
const OWNER = 401;

/** An HTTP server on loopback for the length of a test. `handle` also gets the request's body. */
async function listen(t, handle) {
  const server = http.createServer(async (req, res) => handle(req, res, Buffer.concat(await req.toArray().catch(() => []))));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

const resultsIn = ({ body }) => body.messages.filter(({ role }) => role === "tool").map(textOf);

const refusal = (message, status = 400) => ({ status, body: { error: { message, type: "invalid_request_error" } } });

/** A gateway of the test's own. `config` may be a function of the model. */
async function setUp(t, { script, model, config = {}, ...options } = {}) {
  model ??= await startModel(script);
  const gateway = await startGateway({ model, config: typeof config === "function" ? config(model) : config, ...options });
  const world = { model, gateway, client: await connect(gateway) };
  t.after(async () => {
    world.client.stop();
    await gateway.stop();
    model.stop?.();
  });
  let turns = 0;
  /** One turn in the main session. Returns its ending, and the reply or the error as `text`. */
  world.say = async (message, params) => {
    const id = `turn-${++turns}`;
    await world.client.request("chat.send", { sessionKey: "main", message, idempotencyKey: id, ...params });
    const end = await world.client.event("chat", ({ runId, state }) => runId === id && ["final", "error", "aborted"].includes(state), WAIT_MS);
    return { ...end, text: end.message ? textOf(end.message) : end.errorMessage };
  };
  /** Has the model call one tool, and returns the result that it was shown. */
  world.use = async (name, args) => {
    let result;
    model.script = (request) => {
      const last = request.body.messages.findLastIndex(({ role }) => role === "assistant");
      if (!request.body.messages[last]?.tool_calls?.length) return { toolCalls: [{ name, args }] };
      result = resultsIn(request).at(-1);
      return { text: "Done." };
    };
    assert.equal((await world.say(`Please use ${name}.`)).text, "Done.");
    return result;
  };
  return world;
}

/** A model whose `script` returns the stream itself: `{ deltas, finish }`. */
async function startStream(t, script) {
  const model = { requests: [] };
  const root = await listen(t, (req, res, raw) => {
    if (!raw.length) return res.writeHead(404).end();
    const request = { body: JSON.parse(raw) };
    model.requests.push(request);
    const { deltas, finish = "stop" } = script(request);
    const event = (delta, finish_reason = null) =>
      `data: ${JSON.stringify({ id: "r", object: "chat.completion.chunk", created: 1, model: "main", choices: [{ index: 0, delta, finish_reason }] })}\n\n`;
    res.writeHead(200, { "content-type": "text/event-stream" });
    res.end([event({ role: "assistant" }), ...deltas.map((delta) => event(delta)), finish ? event({}, finish) : "", "data: [DONE]\n\n"].join(""));
  });
  return Object.assign(model, { url: `${root}/v1` });
}

/** The deltas of one tool call whose arguments come as these pieces of text. */
const callDeltas = (name, pieces, index = 0) =>
  pieces.map((piece, n) => ({ tool_calls: [{ index, ...(!n && { id: "call_a", type: "function" }), function: { ...(!n && { name }), arguments: piece } }] }));

/** Streams one call to a gateway that has `list.txt`. Returns the result, and the gateway's workspace. */
async function streamedCall(t, deltas, finish = "tool_calls") {
  const model = await startStream(t, (request) => (resultsIn(request).length ? { deltas: [{ content: "Done." }] } : { deltas, finish }));
  const { say, gateway } = await setUp(t, { model, files: { "list.txt": "quinces\n" } });
  await say("What is on my list?");
  return { result: resultsIn(model.requests.at(-1)).join("\n"), workspace: gateway.workspace, last: model.requests.at(-1) };
}

/** The same, behind a Telegram bot that also serves `uploads` (bytes by file id). */
async function setUpChat(t, { uploads = {}, channel, config = {}, ...options } = {}) {
  const telegram = await startTelegram();
  t.after(telegram.stop);
  const url = await listen(t, async (req, res, raw) => {
    if (req.url.startsWith("/file/")) return res.end(uploads[path.basename(req.url)]);
    if (req.url.includes("/getFile")) {
      const id = new URL(req.url, url).searchParams.get("file_id") ?? JSON.parse(raw).file_id;
      const result = { file_id: id, file_unique_id: id, file_size: uploads[id].length, file_path: `files/${id}` };
      return res.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ ok: true, result }));
    }
    const onward = http.request(telegram.url + req.url, { method: req.method, headers: req.headers }, (answer) => answer.pipe(res.writeHead(answer.statusCode, answer.headers)));
    res.on("close", () => onward.destroy());
    onward.on("error", () => res.destroy()).end(raw);
  });
  const world = await setUp(t, { config: merge(telegramConfig({ url }, { allowFrom: [OWNER], ...channel }), config), ...options });
  await until(telegram.polling, "the first poll", WAIT_MS);
  /** Sends a message, which need have no text. */
  const write = ({ text = "", ...rest }) => {
    const { message } = telegram.receive({ from: OWNER, text, ...rest });
    if (!text) delete message.text;
    return message;
  };
  /** All that the bot has said in `chat`, once it has said something and fallen quiet. */
  const replies = async (chat = OWNER, patienceMs = WAIT_MS) => {
    await until(() => telegram.sentTo(chat).length, "a reply", patienceMs);
    await until(() => performance.now() - telegram.sent.at(-1).at > 3000, "the bot to fall quiet", WAIT_MS);
    return telegram.textsTo(chat);
  };
  return Object.assign(world, { telegram, write, replies });
}

/** A valid PNG of one grey, or of noise, which does not compress. */
function png(width, height, { grey = 128, noise = false } = {}) {
  const chunk = (type, data) => {
    const [body, size, sum] = [Buffer.concat([Buffer.from(type), data]), Buffer.alloc(4), Buffer.alloc(4)];
    size.writeUInt32BE(data.length);
    sum.writeUInt32BE(zlib.crc32(body));
    return Buffer.concat([size, body, sum]);
  };
  const head = Buffer.from([0, 0, 0, 0, 0, 0, 0, 0, 8, 0, 0, 0, 0]);
  head.writeUInt32BE(width, 0);
  head.writeUInt32BE(height, 4);
  const rows = noise ? randomBytes((width + 1) * height) : Buffer.alloc((width + 1) * height, grey);
  for (let row = 0; row < height; row++) rows[row * (width + 1)] = 0;
  return Buffer.concat([Buffer.from("89504e470d0a1a0a", "hex"), chunk("IHDR", head), chunk("IDAT", zlib.deflateSync(rows, { level: 1 })), chunk("IEND", Buffer.alloc(0))]);
}

const attached = (fileName, mimeType, bytes) => ({ attachments: [{ type: mimeType.startsWith("image/") ? "image" : "file", mimeType, fileName, content: bytes.toString("base64") }] });

/** An MCP server over HTTP. `forget()` drops its sessions, as a restart does. */
async function startMcp(t, tools, call = () => ({ content: [{ type: "text", text: "ok" }] })) {
  const sessions = new Set();
  const url = await listen(t, (req, res, raw) => {
    if (req.method !== "POST") return res.writeHead(405).end();
    const { id, method, params } = JSON.parse(raw);
    const session = method === "initialize" ? randomUUID() : req.headers["mcp-session-id"];
    if (method === "initialize") sessions.add(session);
    if (!sessions.has(session)) return res.writeHead(session ? 404 : 400).end();
    if (id === undefined) return res.writeHead(202).end();
    const results = {
      initialize: () => ({ protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "shop", version: "1" } }),
      "tools/list": () => ({ tools }),
      "tools/call": () => call(params),
    };
    res.writeHead(200, { "content-type": "application/json", "mcp-session-id": session });
    res.end(JSON.stringify({ jsonrpc: "2.0", id, result: results[method]?.() ?? {} }));
  });
  return { config: { mcp: { servers: { shop: { url: `${url}/mcp`, transport: "streamable-http" } } } }, forget: () => sessions.clear() };
}

/** Like OpenAI, refuses a whole request over one array schema that has no `items`. */
function strictAboutSchemas({ body }) {
  const isBare = (schema) => schema?.constructor === Object && [schema.type].flat().includes("array") && !schema.items;
  const hasBare = (value) => isBare(value) || (typeof value === "object" && Object.values(value ?? {}).some(hasBare));
  const bad = body.tools?.find((tool) => hasBare(tool.function.parameters));
  return bad ? refusal(`The parameters of ${bad.function.name} have an array without items.`) : { text: "Hello." };
}

/** Like the chat templates of Gemma and Mistral models, refuses two user messages in a row. */
const strictAboutRoles = (script) => (request) =>
  request.body.messages.some(({ role }, n, all) => role === "user" && all[n - 1]?.role === "user")
    ? refusal("The chat template needs user and assistant to take turns: roles must alternate.")
    : script(request);

/** Like vLLM and OpenRouter, counts the room that is asked for the answer against the window. */
const strictAboutSize = (window) => ({ body, bytes }) =>
  bytes / 4 + (body.max_tokens ?? body.max_completion_tokens ?? 0) > window
    ? refusal(`The maximum context length is ${window} tokens, and the input and the requested output together exceed it.`)
    : { text: "Hello." };

/** A config in which the model `main` has these settings. */
const withModel = (settings) => (model) => ({ models: { providers: { mock: { models: [{ ...provider(model).models[0], ...settings }] } } } });

/** Talks until a server that takes less than the configured window refuses with `error`. Returns each turn's reply. */
async function outgrow(t, error) {
  let refusals = 0;
  const script = (request) => (conversationOf(request).length > 60_000 ? (refusals++, error) : { text: "Noted." });
  const { say } = await setUp(t, { script });
  const texts = [];
  for (let page = 1; page <= 8; page++) texts.push((await say(`Page ${page}. ${"The tide came in. ".repeat(500)}`)).text);
  assert.ok(refusals, "the server's limit was never met");
  return texts;
}

test("a conversation goes on after a failed turn, with a model whose roles must alternate", async (t) => {
  const script = strictAboutRoles(({ body }) => (textOf(body.messages.at(-1)).endsWith("First try.") ? refusal("The model is still loading.") : { text: "Here I am." }));
  const { say } = await setUp(t, { script });
  assert.equal((await say("Good morning.")).text, "Here I am.");
  await say("First try.");

  assert.equal((await say("Are you there?")).text, "Here I am.");
});

test("a text message is still answered after more pictures than the provider takes in one request", async (t) => {
  const script = (request) => (imagesOf(request).length > 8 ? refusal("Too many images: a request may have 8.") : { text: "Seen." });
  const { say } = await setUp(t, { script });
  const texts = [];
  for (let n = 1; n <= 9; n++) texts.push((await say(`Receipt ${n}.`, attached(`receipt-${n}.png`, "image/png", png(64, 64, { grey: n })))).text);
  assert.deepEqual(texts.slice(0, 8), Array(8).fill("Seen."));

  assert.equal((await say("Never mind those. How are you?")).text, "Seen.");
});

test("a provider that speaks of a token limit gets a shorter conversation", async (t) => {
  const texts = await outgrow(t, refusal("This input has exceeded model token limit: 16000."));

  assert.deepEqual(texts, Array(8).fill("Noted."));
});

test("a model whose output limit is its whole window can be used", async (t) => {
  const { say } = await setUp(t, { script: strictAboutSize(131_072), config: withModel({ contextWindow: 131_072, maxTokens: 131_072 }) });

  assert.equal((await say("Hi.")).text, "Hello.");
});

test("a model that is set to take max_completion_tokens is not sent max_tokens", async (t) => {
  const script = ({ body }) => ("max_tokens" in body ? refusal("This model takes max_completion_tokens and not max_tokens.") : { text: "Hello." });
  const { say } = await setUp(t, { script, config: withModel({ compat: { maxTokensField: "max_completion_tokens" } }) });

  assert.equal((await say("Hi.")).text, "Hello.");
});

test("reasoning that has only a closing tag stays out of the chat", async (t) => {
  // Some chat templates put the opening tag into the prompt, so the answer starts inside the thought.
  const { write, replies } = await setUpChat(t, { script: () => ({ chunks: ["They want a sum. ", "Six and seven make thirteen.", "</think>", "\n\nIt is 13."] }) });
  write({ text: "What is 6 + 7?" });

  assert.deepEqual(await replies(), ["It is 13."]);
});

test("a tool call whose arguments follow an empty placeholder is run", async (t) => {
  const { result } = await streamedCall(t, callDeltas("read", ["{}", '{"path":', '"list.txt"}']));

  assert.match(result, /quinces/);
});

test("a tool call that the output limit cuts off does not end the turn as if all were well", async (t) => {
  const promise = "I will save the essay now.";
  const cut = { deltas: [{ content: promise }, ...callDeltas("write", ['{"path":"essay.md","content":"Long ago, th'])], finish: "length" };
  const model = await startStream(t, () => (model.requests.length === 1 ? cut : { deltas: [{ content: "That was too long; I will write it in parts." }] }));
  const { write, replies } = await setUpChat(t, { model });
  write({ text: "Write me a long essay into essay.md." });

  // Either the model is asked again, or the user is told.
  assert.notDeepEqual(await replies(), [promise], "the user has a promise, no file and no notice");
});

test("an MCP tool with an array of unstated items does not fail every turn", async (t) => {
  const inputSchema = { type: "object", properties: { labels: { type: "array", description: "Labels to set" } } };
  const { config } = await startMcp(t, [{ name: "label", description: "Labels an order", inputSchema }]);
  const { say } = await setUp(t, { script: strictAboutSchemas, config });

  assert.equal((await say("Hi.")).text, "Hello.");
});
