// The OpenAI-compatible endpoint, through OpenAI's own client.
import assert from "node:assert/strict";
import { test } from "node:test";
import OpenAI from "openai";
import { until } from "../lib/client.mjs";
import { TOKEN } from "../lib/gateway.mjs";
import { ENDLESS, PNG, conversationOf, imagesOf, instructionsOf, unique, useGateway } from "../lib/rpc-helpers.mjs";

const world = useGateway({ config: () => ({ gateway: { http: { endpoints: { chatCompletions: { enabled: true } } } } }) });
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
