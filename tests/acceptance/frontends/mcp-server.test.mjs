// The MCP server, through MCP's own client and its conformance suite.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import { test } from "node:test";
import { promisify } from "node:util";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { until } from "../lib/client.mjs";
import { TOKEN } from "../lib/gateway.mjs";
import { conversationOf, useGateway } from "../lib/rpc-helpers.mjs";
import { EVERY_PROTOCOL, UNFINISHED, bearer, calling, inTurn, jwt } from "../lib/users.mjs";

const world = useGateway({ config: () => ({ ...EVERY_PROTOCOL, agents: { entries: { main: { default: true }, ops: {} } } }) });

async function connect(t, token) {
  const client = new Client({ name: "test", version: "1" });
  const url = new URL(`http://127.0.0.1:${world.gateway.port}/mcp`);
  await client.connect(new StreamableHTTPClientTransport(url, { requestInit: { headers: bearer(token) } }));
  t.after(() => client.close());
  return client;
}

const names = async (client) => (await client.listTools()).tools.map(({ name }) => name);

test("the conformance scenarios that need no test tools pass", async (t) => {
  // The suite cannot send a token.
  const proxy = http.createServer((request, response) => {
    const options = { host: "127.0.0.1", port: world.gateway.port, path: request.url, method: request.method, headers: { ...request.headers, ...bearer(TOKEN) } };
    request.pipe(http.request(options, (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers))));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close().closeAllConnections());
  for (const scenario of ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"]) {
    const args = ["node_modules/.bin/conformance", "server", "--url", `http://127.0.0.1:${proxy.address().port}/mcp`, "--scenario", scenario];
    assert.match((await promisify(execFile)(process.execPath, args)).stdout, /Passed: ([1-9])\/\1, 0 failed/, scenario);
  }
});

test("each agent is a tool, which reports progress and continues a named conversation", async (t) => {
  const [client, progress, second, alone] = [await connect(t, TOKEN), [], world.prompt(), world.prompt()];
  const first = world.prompt(inTurn(calling("session_status", {}), { text: "All is well." }));
  const ask = (message, conversation) => client.callTool({ name: "ask_ops", arguments: { message, conversation } }, undefined, { onprogress: (it) => progress.push(it.message) });
  assert.deepEqual(await names(client), ["ask_main", "ask_ops"]);
  assert.deepEqual((await ask(first.text, "a")).content, [{ type: "text", text: "All is well." }]);
  await ask(second.text, "a");
  await ask(alone.text);
  assert.deepEqual([second, alone].map(({ calls }) => conversationOf(calls[0]).includes(first.text)), [true, false]);
  assert.deepEqual(progress, ["Using session_status"]);
  assert.ok(await world.client.listed("agent:ops:mcp:a"));
});

test("a user has one tool, and conversations of their own", async (t) => {
  const [ann, bob, secret, guess] = [await connect(t, jwt({ sub: "ann" })), await connect(t, jwt({ sub: "bob" })), world.prompt(), world.prompt()];
  assert.deepEqual(await names(ann), ["ask"]);
  await assert.rejects(ann.callTool({ name: "ask_main", arguments: { message: "hi" } }), /no such tool/);
  await ann.callTool({ name: "ask", arguments: { message: secret.text, conversation: "a" } });
  await bob.callTool({ name: "ask", arguments: { message: guess.text, conversation: "a" } });
  assert.ok(!conversationOf(guess.calls[0]).includes(secret.text));
});

test("wrong arguments and a failed run are the tool's errors, and leaving stops the run", async (t) => {
  const [client, endless] = [await connect(t, TOKEN), world.prompt(UNFINISHED)];
  const ask = (args) => client.callTool({ name: "ask_main", arguments: args });
  assert.match((await ask({})).content[0].text, /missing field `message`/);
  assert.equal((await ask({ message: world.prompt({ status: 400 }).text })).isError, true);
  const asking = assert.rejects(ask({ message: endless.text }));
  await endless.asked();
  await client.close();
  await asking;
  await until(() => endless.calls[0].closed);
});
