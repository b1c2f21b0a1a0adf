// The AI SDK's own chat, which is what `useChat` wraps.
import assert from "node:assert/strict";
import { test } from "node:test";
import { AbstractChat, DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses, lastAssistantMessageIsCompleteWithToolCalls, validateUIMessages } from "ai";
import { until } from "../lib/client.mjs";
import { TOKEN } from "../lib/gateway.mjs";
import { PNG, conversationOf, imagesOf, unique, useGateway } from "../lib/rpc-helpers.mjs";
import { EVERY_PROTOCOL, UNFINISHED, bearer, calling, inTurn, jwt } from "../lib/users.mjs";

// On PostgreSQL a killed node keeps its runs until their leases end.
const world = useGateway({ config: () => ({ ...EVERY_PROTOCOL, cluster: { leaseSeconds: 10 } }), files: { "note.txt": "the tide is low" } });
const [ANN, BOB] = [jwt({ sub: "ann" }), jwt({ sub: "bob" })];
const api = () => `http://127.0.0.1:${world.gateway.port}/ai/chat`;
const call = (token, path, method) => fetch(`${api()}/${path}`, { method, headers: bearer(token) });

function openChat(token, { id = unique("Chat"), messages = [], body, ...options } = {}) {
  const state = {
    status: "ready",
    messages,
    pushMessage: (message) => (state.messages = [...state.messages, message]),
    popMessage: () => (state.messages = state.messages.slice(0, -1)),
    replaceMessage: (index, message) => (state.messages = state.messages.with(index, structuredClone(message))),
    snapshot: (value) => structuredClone(value),
  };
  const transport = new DefaultChatTransport({ api: api(), headers: bearer(token), body });
  const sendAutomaticallyWhen = (chat) => lastAssistantMessageIsCompleteWithToolCalls(chat) || lastAssistantMessageIsCompleteWithApprovalResponses(chat);
  return new AbstractChat({ id, state, transport, sendAutomaticallyWhen, ...options });
}

/** The chat of a page that has just been loaded. */
async function reload(token, id, options) {
  const { messages } = await (await call(token, `${id}/messages`)).json();
  return openChat(token, { id, messages: await validateUIMessages({ messages }), ...options });
}

const texts = (chat) => chat.messages.map(({ parts }) => parts.filter(({ type }) => type === "text").map(({ text }) => text).join("|"));
const toolPart = (chat) => chat.lastMessage.parts.find(({ type }) => type.startsWith("tool-"));
const settled = (chat, text) => until(() => chat.status === "ready" && texts(chat).at(-1).endsWith(text), text);

test("a reply has its text and its tool calls, and the model gets each message once", async () => {
  const [chat, second] = [openChat(TOKEN), world.prompt()];
  const first = world.prompt(inTurn(calling("read", { path: "note.txt" }, "Looking."), { chunks: ["It is", " low."], gapMs: 50 }));
  await chat.sendMessage({ text: first.text, files: [{ type: "file", mediaType: "image/png", url: `data:image/png;base64,${PNG}` }] });
  assert.partialDeepStrictEqual(toolPart(chat), { type: "tool-read", state: "output-available", input: { path: "note.txt" } });
  assert.match(toolPart(chat).output, /the tide is low/);
  assert.equal(imagesOf(first.calls[0]).length, 1);

  await chat.sendMessage({ text: second.text });
  assert.deepEqual(texts(chat), [first.text, "Looking.|It is low.", second.text, second.answer]);
  assert.equal(conversationOf(second.calls[0]).split(first.text).length, 2);
  assert.equal((await call(TOKEN, `${chat.id}/stream`)).status, 204);

  const later = await reload(TOKEN, chat.id);
  assert.deepEqual([texts(later), later.messages.map(({ id }) => id)], [texts(chat), chat.messages.map(({ id }) => id)]);
  assert.equal(later.messages[0].parts[0].url, `data:image/png;base64,${PNG}`);
});

test("the page runs its own tool, and the run goes on from the result", async () => {
  const prompt = world.prompt(inTurn(calling("locate", { exact: true }, "One moment."), { text: "You are in Bergen." }));
  const asked = [];
  const chat = openChat(ANN, {
    body: { tools: { locate: { description: "Where the user is", parameters: { type: "object", properties: { exact: { type: "boolean" } } } } } },
    onToolCall({ toolCall }) {
      asked.push(toolCall.input);
      void chat.addToolOutput({ toolCallId: toolCall.toolCallId, output: { city: "Bergen" } });
    },
  });
  await chat.sendMessage({ text: prompt.text });
  await settled(chat, "Bergen.");
  assert.deepEqual([asked, texts(chat), toolPart(chat).output], [[{ exact: true }], [prompt.text, "One moment.|You are in Bergen."], { city: "Bergen" }]);
  assert.match(prompt.calls[1].turn, /"city":"Bergen"/);
});

test("an approval outlasts a reload and a crash, and the call runs only if it is given", async () => {
  for (const approved of [true, false]) {
    const prompt = world.prompt(inTurn(calling("exec", { command: "echo $((6 * 7))" }), { text: "Done." }));
    const before = openChat(TOKEN);
    await before.sendMessage({ text: prompt.text });
    if (approved) await world.restart("SIGKILL");
    const chat = await reload(TOKEN, before.id);
    await chat.resumeStream();
    assert.equal(toolPart(chat).state, "approval-requested");
    await chat.addToolApprovalResponse({ id: toolPart(chat).approval.id, approved, reason: "not now" });
    await settled(chat, "Done.");
    assert.deepEqual([chat.messages.length, toolPart(chat).state], [2, approved ? "output-available" : "output-denied"]);
    assert.match(prompt.calls[1].turn, approved ? /42/ : /not now/);
  }
});

test("calls of one response that wait in turn are each answered with one post", async () => {
  const [exec, locate] = [{ name: "exec", args: { command: "true" } }, { name: "locate", args: {} }];
  for (const toolCalls of [[exec, exec], [exec, { name: "session_status", args: {} }], [exec, locate], [locate, exec]]) {
    const prompt = world.prompt(inTurn({ toolCalls }, { text: "Done." }));
    let posts = 0;
    const chat = openChat(TOKEN, {
      body: () => (posts++, { tools: { locate: { parameters: { type: "object" } } } }),
      onToolCall: ({ toolCall }) => void (toolCall.toolName === "locate" && chat.addToolOutput({ toolCallId: toolCall.toolCallId, output: "here" })),
    });
    await chat.sendMessage({ text: prompt.text });
    await until(async () => {
      const asking = chat.status === "ready" && chat.lastMessage.parts.find(({ state }) => state === "approval-requested");
      if (asking) await chat.addToolApprovalResponse({ id: asking.approval.id, approved: true });
      return chat.status === "ready" && texts(chat).at(-1) === "Done.";
    }, JSON.stringify(toolCalls));
    assert.deepEqual(chat.lastMessage.parts.filter(({ toolCallId }) => toolCallId).map(({ state }) => state), ["output-available", "output-available"]);
    assert.ok(posts <= 3, `${posts} posts`);
  }
});

test("a page that was loaded in mid-reply gets the reply, though another page has had its end", async () => {
  const held = Promise.withResolvers();
  const [prompt, first] = [world.prompt(() => held.promise), openChat(ANN)];
  const sending = first.sendMessage({ text: prompt.text });
  await until(() => prompt.calls[0]);
  const second = await reload(ANN, first.id);
  held.resolve({ text: "Whole." });
  await sending;
  await second.resumeStream();
  assert.deepEqual(texts(second), [prompt.text, "Whole."]);
});

test("a reload in mid-reply shows all of it once", async () => {
  const prompt = world.prompt({ chunks: ["One", " two", " three", " four."], gapMs: 400 });
  const before = openChat(ANN);
  void before.sendMessage({ text: prompt.text });
  await until(() => texts(before)[1]);
  await before.stop();
  const chat = await reload(ANN, before.id);
  await chat.resumeStream();
  assert.deepEqual([texts(chat), prompt.calls.length], [[prompt.text, "One two three four."], 1]);
});

test("after kill -9 the page resumes, and the half that was lost is replaced", async () => {
  const prompt = world.prompt(inTurn(calling("session_status", {}, "First."), UNFINISHED, { text: "Whole." }));
  const chat = openChat(ANN);
  const sending = chat.sendMessage({ text: prompt.text });
  await until(() => texts(chat)[1]?.includes("Half"));
  await world.restart("SIGKILL");
  await sending;
  assert.equal(chat.status, "error");
  await until(() => prompt.calls[2]?.closed, "the run to end while the page is away");
  await chat.resumeStream();
  assert.deepEqual([chat.status, texts(chat)], ["ready", [prompt.text, "First.|Whole."]]);
  assert.equal(chat.lastMessage.parts.filter(({ type }) => type.startsWith("tool-")).length, 1);
});

test("stop ends the run, and a repeated post starts none", async () => {
  const [prompt, chat] = [world.prompt(UNFINISHED), openChat(ANN)];
  const sending = chat.sendMessage({ text: prompt.text });
  await until(() => texts(chat)[1]);
  assert.deepEqual(await (await call(ANN, `${chat.id}/stop`, "POST")).json(), { stopped: true });
  await sending;
  await until(() => prompt.calls[0].closed);

  const body = JSON.stringify({ id: chat.id, messages: chat.messages.slice(0, 1) });
  assert.match(await (await fetch(api(), { method: "POST", headers: bearer(ANN), body })).text(), /"type":"abort"/);
  assert.equal(prompt.calls.length, 1);
});

test("edit and regenerate replace the rest of the conversation", async () => {
  const [first, second, edited, chat] = [world.prompt(), world.prompt(), world.prompt(inTurn({ text: "Once." }, { text: "Twice." })), openChat(ANN)];
  for (const { text } of [first, second]) await chat.sendMessage({ text });
  await chat.sendMessage({ text: edited.text, messageId: chat.messages[2].id });
  await chat.regenerate();
  assert.deepEqual(texts(chat), [first.text, first.answer, edited.text, "Twice."]);
  assert.deepEqual(texts(await reload(ANN, chat.id)), texts(chat));
  assert.ok(![second.text, "Once."].some((gone) => conversationOf(edited.calls[1]).includes(gone)));
});

test("two users with one chat id see nothing of each other", async () => {
  const [secret, guess, ann] = [world.prompt(), world.prompt(), openChat(ANN)];
  await ann.sendMessage({ text: secret.text });
  const statuses = await Promise.all([call(BOB, `${ann.id}/messages`), call(BOB, `${ann.id}/stop`, "POST"), call(BOB, `${ann.id}/stream`)]);
  assert.deepEqual(statuses.map(({ status }) => status), [404, 404, 204]);

  const thief = openChat(BOB, { id: ann.id, messages: [ann.lastMessage] });
  await thief.sendMessage();
  assert.match(thief.error.message, /unknown or expired run/);

  await openChat(BOB, { id: ann.id }).sendMessage({ text: guess.text });
  assert.ok(!conversationOf(guess.calls[0]).includes(secret.text));
});

test("a failed run and an expired token are the chat's errors", async () => {
  const [chat, late] = [openChat(ANN), openChat(jwt({ sub: "ann", exp: 1 }))];
  await chat.sendMessage({ text: world.prompt({ status: 400 }).text });
  await late.sendMessage({ text: "hello" });
  assert.equal(chat.status, "error");
  assert.match(late.error.message, /expired/);
});
