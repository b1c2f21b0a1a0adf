// The OpenAI-compatible endpoint, through OpenAI's own client.
import assert from "node:assert/strict";
import { test } from "node:test";
import OpenAI from "openai";
import { until } from "../lib/client.mjs";
import { TOKEN } from "../lib/gateway.mjs";
import { ENDLESS, PNG, conversationOf, imagesOf, instructionsOf, unique, useGateway } from "../lib/rpc-helpers.mjs";
import { EVERY_PROTOCOL, calling, inTurn, jwt } from "../lib/users.mjs";

const world = useGateway({ config: () => EVERY_PROTOCOL });
const openai = (apiKey = TOKEN) => new OpenAI({ baseURL: `http://127.0.0.1:${world.gateway.port}/v1`, apiKey });
const asking = (content, more) => ({ model: "openclaw", messages: [{ role: "user", content }], ...more });
const complete = (request) => openai().chat.completions.create(request);

test("the models are the agents", async () => {
  const ids = (await Array.fromAsync(openai().models.list())).map((model) => model.id);
  assert.deepEqual(ids, ["openclaw", "openclaw/default", "openclaw/main"]);
  assert.equal((await openai().models.retrieve("openclaw/main")).id, "openclaw/main");
  await assert.rejects(openai().models.retrieve("openclaw/nobody"), OpenAI.NotFoundError);
});

test("a completion takes instructions, history and an image", async () => {
  const [prompt, rule, earlier] = [world.prompt(), unique("rule"), unique("earlier")];
  const image = { type: "image_url", image_url: { url: `data:image/png;base64,${PNG}` } };
  const messages = [
    { role: "system", content: rule },
    { role: "user", content: earlier },
    { role: "assistant", content: "Noted." },
    { role: "user", content: [{ type: "text", text: prompt.text }, image] },
  ];
  const { choices, usage } = await complete({ model: "openclaw/default", messages });
  assert.deepEqual([choices[0].message.content, choices[0].finish_reason, usage.total_tokens], [prompt.answer, "stop", 15]);
  const [call] = prompt.calls;
  assert.ok(instructionsOf(call).includes(rule) && conversationOf(call).includes(earlier));
  assert.equal(imagesOf(call).length, 1);
});

test("a stream adds up to the answer", async () => {
  const prompt = world.prompt({ chunks: ["One", " two", " three."], gapMs: 20 });
  const stream = openai().chat.completions.stream(asking(prompt.text, { stream_options: { include_usage: true } }));
  const { choices, usage } = await stream.finalChatCompletion();
  assert.deepEqual([choices[0].message.content, choices[0].finish_reason, usage.total_tokens], ["One two three.", "stop", 15]);
});

test("only requests with the same user share a conversation", async () => {
  const [user, first, second, third] = [unique("user"), world.prompt(), world.prompt(), world.prompt()];
  await complete(asking(first.text, { user }));
  await complete(asking(second.text, { user }));
  await complete(asking(third.text));
  assert.ok(conversationOf(second.calls[0]).includes(first.answer));
  assert.ok(!conversationOf(third.calls[0]).includes(first.answer));
});

test("errors arrive as the client's own classes, and a failed run is not repeated", async () => {
  await assert.rejects(openai("wrong").models.list(), OpenAI.AuthenticationError);
  await assert.rejects(complete({ model: "openclaw", messages: [] }), OpenAI.BadRequestError);
  const prompt = world.prompt({ status: 400 });
  await assert.rejects(complete(asking(prompt.text)), OpenAI.InternalServerError);
  assert.equal(prompt.calls.length, 1);
  await assert.rejects(Array.fromAsync(await complete(asking(prompt.text, { stream: true }))), OpenAI.APIError);
});

test("leaving a stream stops the model", async () => {
  const prompt = world.prompt(ENDLESS);
  for await (const chunk of await complete(asking(prompt.text, { stream: true }))) {
    if (chunk.choices[0].delta.content) break;
  }
  await until(() => prompt.calls[0].closed, "the model request to close");
});

const FORECAST = { name: "forecast", description: "Tomorrow's weather", parameters: { type: "object", properties: { city: { type: "string" } } } };
const count = (prompt, text) => conversationOf(prompt.calls.at(-1)).split(text).length - 1;

test("a client that resends its history gets it once, and its next chat starts empty", async () => {
  const [user, messages, prompts, other] = [unique("account"), [], [world.prompt(), world.prompt(), world.prompt()], world.prompt()];
  for (const { text } of prompts) {
    messages.push({ role: "user", content: text });
    messages.push((await complete({ model: "openclaw", user, messages })).choices[0].message);
  }
  await complete(asking(other.text, { user }));
  assert.deepEqual([count(prompts[2], prompts[0].text), count(other, prompts[0].text)], [1, 0]);
});

test("a named session takes only what is new, and two users have one each", async () => {
  const [first, second, guess, headers] = [world.prompt(), world.prompt(), world.prompt(), { "x-openclaw-session-key": "desk" }];
  const as = (sub, ...messages) => openai(jwt({ sub })).chat.completions.create({ model: "openclaw", messages }, { headers });
  const [hello] = asking(first.text).messages;
  await as("ann", hello, (await as("ann", hello)).choices[0].message, ...asking(second.text).messages);
  await as("bob", ...asking(guess.text).messages);
  assert.deepEqual([count(second, first.text), count(guess, first.text)], [1, 0]);
});

test("a client's tool goes on in the same run, streamed, and across kill -9", async () => {
  const prompt = world.prompt(inTurn(calling("session_status", {}, "First."), calling("forecast", { city: "Bergen" }, "Second."), { text: "Take a coat." }));
  const request = asking(prompt.text, { tools: [{ type: "function", function: FORECAST }], stream_options: { include_usage: true } });
  const next = () => openai().chat.completions.stream(request).finalChatCompletion();
  const first = await next();
  const { message } = first.choices[0];
  assert.deepEqual([message.content, message.tool_calls.length, first.usage.total_tokens], ["First.\n\nSecond.", 1, 30]);
  await world.restart("SIGKILL");
  request.messages.push(message, { role: "tool", tool_call_id: message.tool_calls[0].id, content: "drizzle" });
  const second = await next();
  assert.deepEqual([second.choices[0].message.content, second.usage.total_tokens], ["Take a coat.", 15]);
  assert.deepEqual(prompt.calls[2].body.messages.slice(-4).map(({ role }) => role), ["assistant", "tool", "assistant", "tool"]);

  // That run is over, so the same request is answered from its history.
  assert.equal((await next()).choices[0].message.content, "Take a coat.");
  assert.equal(count(prompt, "drizzle"), 1);
});

test("a response format holds, and a seed and penalties reach the model", async () => {
  const prompt = world.prompt(inTurn({ chunks: ["It is ", "seven."], gapMs: 50 }, { text: '{"n":7}' }));
  const json_schema = { name: "n", schema: { type: "object", properties: { n: { type: "integer" } }, required: ["n"] } };
  const request = asking(prompt.text, { response_format: { type: "json_schema", json_schema }, seed: 5, presence_penalty: 0.5 });
  assert.equal(await openai().chat.completions.stream(request).finalContent(), '{"n":7}');
  assert.partialDeepStrictEqual(prompt.calls[0].body, { seed: 5, presence_penalty: 0.5 });
});

test("a response goes on from any earlier one, for its own user only", async () => {
  const [ann, first, second, branch, referring] = [openai(jwt({ sub: "ann" })), world.prompt(), world.prompt(), world.prompt(), world.prompt()];
  const { id, output, output_text } = await ann.responses.create({ model: "openclaw", input: first.text });
  const after = (client, input) => client.responses.create({ model: "openclaw", input, previous_response_id: id });
  await after(ann, second.text);
  await after(ann, branch.text);
  const input = [{ role: "user", content: first.text }, { type: "item_reference", id: output[0].id }, { role: "user", content: referring.text }];
  await ann.responses.create({ model: "openclaw", input });
  assert.equal(output_text, first.answer);
  for (const prompt of [second, branch, referring]) assert.deepEqual([count(prompt, first.text), count(prompt, first.answer)], [1, 1]);
  assert.equal(count(branch, second.text), 0);
  await assert.rejects(after(openai(jwt({ sub: "bob" })), "hi"), OpenAI.NotFoundError);
});

test("a streamed response hands a function call back, whether or not it is stored", async () => {
  for (const store of [true, false]) {
    const prompt = world.prompt(inTurn(calling("forecast", { city: "Bergen" }, "Looking."), { text: "Take a coat." }));
    const next = (more) => openai().responses.stream({ model: "openclaw", store, tools: [{ type: "function", ...FORECAST }], ...more }).finalResponse();
    const first = await next({ input: prompt.text });
    assert.deepEqual(first.output.map(({ type }) => type), ["message", "function_call"]);
    const result = { type: "function_call_output", call_id: first.output[1].call_id, output: "drizzle" };
    const second = await next(store ? { previous_response_id: first.id, input: [result] } : { input: [{ role: "user", content: prompt.text }, ...first.output, result] });
    assert.deepEqual([second.output[0].content[0].text, prompt.calls[1].turn], ["Take a coat.", "drizzle"]);
  }
});

test("branches of one response see nothing of each other, at once or from one call", async () => {
  const create = (more) => openai().responses.create({ model: "openclaw", tools: [{ type: "function", ...FORECAST }], ...more });
  const { id } = await create({ input: world.prompt().text });
  const branches = [world.prompt(), world.prompt(), world.prompt()];
  const answers = await Promise.all(branches.map(({ text }) => create({ input: text, previous_response_id: id })));
  assert.deepEqual(answers.map(({ output_text }) => output_text), branches.map(({ answer }) => answer));
  for (const prompt of branches) assert.equal(branches.filter(({ text }) => count(prompt, text)).length, 1);

  const prompt = world.prompt(inTurn(calling("forecast", {}), { text: "Noted." }));
  const paused = await create({ input: prompt.text });
  const answer = (output) => create({ previous_response_id: paused.id, input: [{ type: "function_call_output", call_id: paused.output.at(-1).call_id, output }] });
  await assert.rejects(answer([{ type: "input_image", image_url: `data:image/png;base64,${PNG}` }]), /can only be text/);
  await answer("drizzle");
  await answer(`sunshine ${prompt.text}`);
  assert.deepEqual([count(prompt, "drizzle"), count(prompt, "sunshine")], [0, 1]);
});

test("a named session doubles no question that comes again, and loses no result", async () => {
  const headers = { "x-openclaw-session-key": unique("desk") };
  const send = (...messages) => openai().chat.completions.create({ model: "openclaw", messages, tools: [{ type: "function", function: FORECAST }] }, { headers });
  const [prompt, last] = [world.prompt(inTurn({ status: 400 }, calling("forecast", {}))), world.prompt()];
  const [question] = asking(prompt.text).messages;
  await assert.rejects(send(question));
  const { message } = (await send(question)).choices[0];
  await send(question, message, { role: "tool", tool_call_id: message.tool_calls[0].id, content: "drizzle" }, ...asking(last.text).messages);
  assert.deepEqual([count(last, prompt.text), count(last, "drizzle")], [1, 1]);
});
