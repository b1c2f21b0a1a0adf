// AG-UI, through its own client, which also checks the order of events.
import assert from "node:assert/strict";
import { test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { until } from "../lib/client.mjs";
import { TOKEN } from "../lib/gateway.mjs";
import { PNG, conversationOf, imagesOf, instructionsOf, unique, useGateway } from "../lib/rpc-helpers.mjs";
import { EVERY_PROTOCOL, UNFINISHED, bearer, calling, inTurn, jwt } from "../lib/users.mjs";

const world = useGateway({ config: () => EVERY_PROTOCOL, files: { "note.txt": "the tide is low" } });
const [ANN, BOB] = [jwt({ sub: "ann" }), jwt({ sub: "bob" })];
const url = () => `http://127.0.0.1:${world.gateway.port}/ag-ui`;
const open = (token, threadId = unique("Thread")) => new HttpAgent({ url: url(), headers: bearer(token), threadId });
const stop = (token, { threadId }) => fetch(`${url()}/${threadId}/stop`, { method: "POST", headers: bearer(token) });
const shown = (agent) => agent.messages.map(({ role, content }) => (role === "tool" ? "tool" : (content ?? "")));

/** Runs the agent, and resolves with the last event. */
async function run(agent, options) {
  let last;
  await agent.runAgent(options, { onEvent: ({ event }) => void (last = event) });
  return last;
}

function say(agent, content, options) {
  agent.addMessage({ id: unique("message"), role: "user", content });
  return run(agent, options);
}

test("a run has its text, its tool calls and their results, with files and context", async () => {
  const [agent, second, fact] = [open(TOKEN), world.prompt(), unique("fact")];
  const first = world.prompt(inTurn(calling("read", { path: "note.txt" }, "Looking."), { chunks: ["It is", " low."], gapMs: 50 }));
  const image = { type: "image", source: { type: "data", value: PNG, mimeType: "image/png" } };
  await say(agent, [{ type: "text", text: first.text }, image], { context: [{ description: "A fact", value: fact }] });
  await say(agent, second.text);
  assert.deepEqual(shown(agent).slice(1), ["Looking.", "tool", "It is low.", second.text, second.answer]);
  assert.equal(agent.messages[2].toolCallId, agent.messages[1].toolCalls[0].id);
  assert.deepEqual([imagesOf(first.calls[0]).length, instructionsOf(first.calls[0]).includes(fact)], [1, true]);
  assert.equal(conversationOf(second.calls[0]).split(first.text).length, 2);

  const reloaded = open(TOKEN, agent.threadId);
  await run(reloaded);
  assert.deepEqual(reloaded.messages, agent.messages);
});

test("the page runs its own tool, and the run goes on from the result", async () => {
  const [agent, tools] = [open(ANN), [{ name: "locate", description: "Where the user is", parameters: { type: "object" } }]];
  const prompt = world.prompt(inTurn(calling("locate", {}, "One moment."), { text: "You are in Bergen." }));
  const { outcome } = await say(agent, prompt.text, { tools });
  assert.deepEqual(outcome.pendingToolCallIds, [agent.messages[1].toolCalls[0].id]);
  agent.addMessage({ id: unique("result"), role: "tool", toolCallId: outcome.pendingToolCallIds[0], content: "60.39 N" });
  await run(agent, { tools });
  assert.deepEqual(shown(agent), [prompt.text, "One moment.", "tool", "You are in Bergen."]);
  assert.match(prompt.calls[1].turn, /60\.39 N/);
});

test("an approval is an interrupt, and the call runs only if it is given", async () => {
  for (const [answer, told] of [[{ status: "resolved", payload: { approved: true } }, /42/], [{ status: "cancelled" }, /denied/]]) {
    const [agent, prompt] = [open(TOKEN), world.prompt(inTurn(calling("exec", { command: "echo $((6 * 7))" }), { text: "Done." }))];
    const [interrupt] = (await say(agent, prompt.text)).outcome.interrupts;
    assert.equal(interrupt.toolCallId, agent.messages[1].toolCalls[0].id);
    await run(agent, { resume: [{ interruptId: interrupt.id, ...answer }] });
    assert.deepEqual(shown(agent), [prompt.text, "", "tool", "Done."]);
    assert.match(agent.messages[2].content, told);
  }
});

test("after kill -9 the same messages rejoin the run, and so does a page without any", async (t) => {
  t.mock.method(console, "error", () => {});
  const held = Promise.withResolvers();
  const prompt = world.prompt(inTurn(calling("session_status", {}, "First."), UNFINISHED, held.promise));
  const agent = open(ANN);
  const saying = assert.rejects(say(agent, prompt.text));
  await until(() => shown(agent).at(-1).startsWith("Half"));
  await world.restart("SIGKILL");
  await saying;
  const reloaded = open(ANN, agent.threadId);
  const runs = Promise.all([run(agent), run(reloaded)]);
  await until(() => shown(reloaded).length === 3);
  held.resolve({ text: "Whole." });
  await runs;
  for (const each of [agent, reloaded]) assert.deepEqual(shown(each), [prompt.text, "First.", "tool", "Whole."]);
  assert.equal(prompt.calls.length, 3);
});

test("stop cancels the run", async () => {
  const [agent, prompt] = [open(ANN), world.prompt(UNFINISHED)];
  const saying = say(agent, prompt.text);
  await until(() => shown(agent)[1]);
  assert.equal((await stop(BOB, agent)).status, 404);
  await stop(ANN, agent);
  assert.deepEqual((await saying).outcome, { type: "cancelled" });
  await until(() => prompt.calls[0].closed);
});

test("a failed run is an error, and the same messages try it again", async () => {
  const [agent, prompt] = [open(ANN), world.prompt(inTurn({ status: 400 }, { text: "Now it works." }))];
  assert.equal((await say(agent, prompt.text)).type, "RUN_ERROR");
  await run(agent);
  assert.deepEqual(shown(agent), [prompt.text, "Now it works."]);
});

test("two users with one thread id see nothing of each other", async () => {
  const [ann, secret, guess] = [open(ANN), world.prompt(), world.prompt()];
  await say(ann, secret.text);
  const bob = open(BOB, ann.threadId);
  await run(bob);
  await say(bob, guess.text);
  assert.deepEqual(shown(bob), [guess.text, guess.answer]);
  assert.ok(!conversationOf(guess.calls[0]).includes(secret.text));
});

test("an edit and a regeneration replace the rest, and no message is lost on either side", async () => {
  const [agent, first, gone, aside, last] = [open(ANN), world.prompt(), world.prompt(), unique("aside"), world.prompt()];
  const edited = world.prompt(inTurn({ text: "Once." }, { text: "Twice." }));
  for (const { text } of [first, gone]) await say(agent, text);
  agent.setMessages([...agent.messages.slice(0, 2), { ...agent.messages[2], content: edited.text }]);
  await run(agent);
  await run(agent, { forwardedProps: { regenerate: true } });
  assert.deepEqual(shown(agent), [first.text, first.answer, edited.text, "Twice."]);
  assert.ok(!conversationOf(edited.calls[1]).includes(gone.text));

  agent.addMessage({ id: unique("message"), role: "user", content: aside });
  await say(agent, last.text);
  assert.equal(conversationOf(last.calls[0]).split(aside).length, 2);

  const [whole, next] = [shown(agent), world.prompt()];
  agent.setMessages(agent.messages.slice(0, 2));
  await say(agent, next.text);
  assert.deepEqual(shown(agent), [...whole, next.text, next.answer]);
});
