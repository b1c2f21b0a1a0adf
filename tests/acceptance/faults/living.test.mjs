// Living with the binary: PDFs, a local transcriber, approvals in a terminal, the operator's commands, a service
// and a morning briefing.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { test } from "node:test";
import zlib from "node:zlib";
import { connect, until } from "../lib/client.mjs";
import { merge, startGateway } from "../lib/gateway.mjs";
import { startModel, textOf } from "../lib/model.mjs";
import { startTelegram, telegramConfig } from "../lib/telegram.mjs";

const WAIT_MS = 120_000;
const OWNER = 101;

const call = (name, args) => ({ toolCalls: [{ name, args }] });

async function listen(t, handler) {
  const server = http.createServer(handler);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** A gateway with a Telegram bot. Its model makes the calls in `steps`, and then answers with all their results. */
async function setUp(t, { config = {}, ...options } = {}) {
  const world = { steps: [], telegram: await startTelegram() };
  t.after(world.telegram.stop);
  world.model = await startModel(({ body }) => {
    const turn = body.messages.slice(body.messages.findLastIndex(({ role }) => role === "user"));
    return world.steps.shift() ?? { text: turn.filter(({ role }) => role === "tool").map(textOf).join("\n") || "Done." };
  });
  t.after(world.model.stop);
  const channel = telegramConfig(world.telegram, { allowFrom: [OWNER] });
  world.gateway = await startGateway({ model: world.model, config: merge(channel, config), ...options });
  t.after(world.gateway.stop);
  /** Runs the binary with `input` on its standard input. */
  world.cli = (args, { input = "", env } = {}) =>
    new Promise((resolve) => {
      const settings = { env: { ...world.gateway.env, ...env }, timeout: WAIT_MS };
      const done = (error, stdout, stderr) => resolve({ code: error?.code ?? 0, text: stdout + stderr });
      execFile(process.env.GATEWAY, args, settings, done).stdin.end(input);
    });
  world.use = async (name, args) => {
    world.steps = [call(name, args)];
    return (await world.cli(["chat", "Please."])).text;
  };
  return world;
}

/** A PDF with one page for each content stream. */
function pdf(streams, trailer = "") {
  const objects = ["<</Type/Catalog/Pages 2 0 R>>", `<</Type/Pages/Count ${streams.length}/Kids[${streams.map((_, n) => `${4 + 2 * n} 0 R`).join(" ")}]>>`];
  objects.push("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>");
  for (const stream of streams) {
    const packed = zlib.deflateSync(stream).toString("latin1");
    objects.push(`<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources<</Font<</F 3 0 R>>>>/Contents ${objects.length + 2} 0 R>>`);
    objects.push(`<</Filter/FlateDecode/Length ${packed.length}>>\nstream\n${packed}\nendstream`);
  }
  objects.push(`<</Filter/Standard/V 1/R 2/P -4/O<${"11".repeat(32)}>/U<${"22".repeat(32)}>>>`);
  let file = "%PDF-1.4\n";
  let table = `xref\n0 ${objects.length + 1}\n0000000000 65535 f \n`;
  for (const [index, object] of objects.entries()) {
    table += `${String(file.length).padStart(10, "0")} 00000 n \n`;
    file += `${index + 1} 0 obj\n${object}\nendobj\n`;
  }
  const end = `trailer\n<</Size ${objects.length + 1}/Root 1 0 R${trailer.replace("LAST", objects.length)}>>\nstartxref\n${file.length}\n%%EOF\n`;
  return Buffer.from(file + table + end, "latin1");
}
const page = (text) => `BT /F 12 Tf 50 700 Td (${text}) Tj ET`;

test("a PDF is read by page, from a file or from the web, and one without text says why", async (t) => {
  const lease = pdf([page("The rent is 700."), "", page("Signed in May.")]);
  const files = {
    "lease.pdf": lease,
    "locked.pdf": pdf([page("Secret.")], "/Encrypt LAST 0 R/ID[<00><00>]"),
    "torn.pdf": lease.subarray(0, 60),
    "bomb.pdf": pdf([Buffer.alloc(40 << 20, "q ")]),
  };
  const { use } = await setUp(t, { files, config: { tools: { web: { fetch: { ssrfPolicy: { allowedHostnames: ["127.0.0.1"] } } } } } });

  assert.match(await use("read", { path: "lease.pdf", limit: 2 }), /Page 1 of 3\]\nThe rent is 700\.[^]*a scan[^]*offset=3/);
  assert.equal(await use("read", { path: "lease.pdf", offset: 3 }), "[Page 3 of 3]\nSigned in May.\n");
  assert.match(await use("read", { path: "lease.pdf", offset: 4 }), /ends at page 3/);
  assert.match(await use("web_fetch", { url: await listen(t, (req, res) => res.end(lease)), offset: 3 }), /Signed in May/);
  assert.match(await use("read", { path: "locked.pdf" }), /locked with a password/);
  assert.match(await use("read", { path: "torn.pdf" }), /damaged/);
  assert.match(await use("read", { path: "bomb.pdf" }), /too much time or memory/);
});

test("a local command transcribes a recording, whatever that is called", async (t) => {
  const models = [{ type: "cli", command: "false" }, { type: "cli", command: "sh", args: ["-c", 'tail -c 9 "$0" > "$1.txt"; echo noise', "{{AttachmentPath}}", "{{OutputBase}}"] }];
  const { gateway, model } = await setUp(t, { config: { tools: { media: { models } } } });
  const client = await connect(gateway);
  t.after(client.stop);
  const content = Buffer.from("ID3\x04\0\0\0\0\0\0Buy milk.").toString("base64");
  const attachments = [{ type: "file", mimeType: "audio/mpeg", fileName: "$(id); -rf.mp3", content }];
  await client.request("chat.send", { sessionKey: "main", message: "", idempotencyKey: "voice", attachments });

  const request = await until(() => model.requests[0], "the model's request", WAIT_MS);
  assert.match(textOf(request.body.messages.at(-1)), /Transcript of the recording\]\nBuy milk\.\n/);
});

test("chat asks for an approval, and without an answer says how to give one", async (t) => {
  const world = await setUp(t, { config: { tools: { exec: { mode: "ask" } } } });
  const ask = (input) => {
    world.steps = [call("exec", { command: "echo $((6 * 7))" })];
    return world.cli(["chat", "Please."], { input });
  };
  assert.match((await ask("yse\ny\n")).text, /^42\n[^]*echo \$\(\(6 \* 7\)\)\nAllow it\?/);
  assert.match((await ask("\n")).text, /denied/);

  const waiting = ask("");
  const id = await until(async () => JSON.parse((await world.cli(["approvals", "--json"])).text)[0]?.id, "the approval", WAIT_MS);
  assert.equal((await world.cli(["approvals", "allow", id])).code, 0);
  assert.match((await waiting).text, /^42\n/);
});

test("an operator sends a message, reads the log and names a job, in their own zone", async (t) => {
  const { cli, telegram } = await setUp(t, { config: { agents: { defaults: { userTimezone: "Asia/Tokyo" } } } });
  assert.equal((await cli(["message", "send", "--channel", "telegram", "--target", "-1004", "-m", "- Backup done"])).code, 0);
  assert.match(telegram.textsTo(-1004)[0], /Backup done/);
  assert.match((await cli(["logs"])).text, /listening on ws/);

  const add = async (...args) => JSON.parse((await cli(["cron", "add", "--json", "--message", "Hi", ...args])).text);
  assert.match((await add("--name", "Once", "--at", "09:00")).schedule.at, /T00:00:00/);
  assert.equal((await add("--name", "Digest", "--cron", "0 7 * * *")).schedule.tz, "Asia/Tokyo");
  assert.equal((await cli(["cron", "disable", "digest"])).code, 0);
  await add("--name", "digest", "--every", "1h");
  assert.match((await cli(["cron", "rm", "digest"])).text, /2 jobs have that name/);
});

test("a client learns that a reply goes to no chat, and which sessions `agent` has created", async (t) => {
  const client = await connect((await setUp(t)).gateway);
  t.after(client.stop);
  const ack = await client.request("chat.send", { sessionKey: "typed", message: "Hi.", deliver: true, idempotencyKey: "one" });
  assert.match(ack.deliveryError, /no chat/);

  for (const sessionKey of ["typed", "asked"]) await client.request("agent", { sessionKey, message: "Hi.", idempotencyKey: sessionKey });
  const { sessions } = await client.request("sessions.list", {});
  assert.deepEqual(sessions.filter(({ createdVia }) => createdVia === "run").map(({ key }) => key), ["agent:main:asked"]);
});

test("the gateway is installed as a service, and removed", async (t) => {
  const { cli, gateway } = await setUp(t);
  const programs = path.join(gateway.home, "my 100% <bin>");
  fs.mkdirSync(programs);
  for (const name of ["systemctl", "launchctl"]) fs.writeFileSync(path.join(programs, name), '#!/bin/sh\necho "$@" >> "$HOME/calls"\n', { mode: 0o755 });
  for (const [manager, file, content, start] of [
    ["systemd", ".config/systemd/user/cheliped-gateway.service", /"gateway" "--port" "4417"\n[^]*my 100%% <bin>/, /--user enable cheliped-gateway/],
    ["launchd", "Library/LaunchAgents/cheliped.gateway.plist", /<string>4417<\/string><\/array>[^]*my 100% &lt;bin&gt;/, /bootstrap gui\/\d+ /],
  ]) {
    const env = { PATH: programs, SOME_TOKEN: "secret-4417" };
    assert.equal((await cli(["gateway", "install", "--manager", manager, "--port", "4417"], { env })).code, 0);
    const text = fs.readFileSync(path.join(gateway.home, file), "utf8");
    assert.match(text, content);
    assert.doesNotMatch(text, /secret-4417/);
    assert.match(fs.readFileSync(path.join(gateway.home, "calls"), "utf8"), start);
    assert.equal((await cli(["gateway", "uninstall", "--manager", manager], { env })).code, 0);
    assert.ok(!fs.existsSync(path.join(gateway.home, file)));
  }
});

test("a sandboxed session works beside the workspace, and only reads that", async (t) => {
  const config = { agents: { entries: { main: { sandbox: { mode: "all", workspaceAccess: "ro" } } } } };
  const { use, gateway } = await setUp(t, { config, files: { "list.txt": "quinces\n" } });
  const list = path.join(gateway.workspace, "list.txt");
  assert.match(await use("exec", { command: `cat ${list}; echo pears > ${list}; echo figs > list.txt` }), /quinces/);
  assert.match(await use("write", { path: list, content: "pears" }), /read-only/);

  assert.equal(fs.readFileSync(list, "utf8"), "quinces\n");
  assert.equal(fs.readFileSync(path.join(gateway.workspace, ".sandbox/list.txt"), "utf8"), "figs\n");
});

test("a background command's end is told in the session that started it", async (t) => {
  const world = await setUp(t);
  world.steps = [call("exec", { command: "sleep 1; echo finished-$((6 * 7))", background: true })];
  await world.cli(["chat", "--session", "side", "Please."]);
  await until(async () => (await world.cli(["sessions", "show", "side"])).text.includes("finished-42"), "the notice", WAIT_MS);

  assert.deepEqual(world.telegram.textsTo(OWNER), []);
});

test("the turn that a background command's end gets in a room has that room's tools", async (t) => {
  const groups = { [-1004]: { requireMention: false, tools: { allow: ["exec", "process"] } } };
  const world = await setUp(t, { config: { channels: { telegram: { groups } } } });
  world.steps = [call("exec", { command: "sleep 1; echo finished-$((6 * 7))", background: true })];
  await until(world.telegram.polling, "the first poll", WAIT_MS);
  world.telegram.receive({ from: OWNER, chat: -1004, text: "Please." });
  const told = await until(() => world.model.requests.find(({ body }) => JSON.stringify(body).includes("finished-42")), "the notice", WAIT_MS);

  assert.deepEqual(told.body.tools.map((tool) => tool.function.name).toSorted(), ["exec", "process"]);
});

test("a morning briefing uses a skill's key and a search, and reaches the chat", async (t) => {
  const key = "calendar-5e0b7c1f9e42";
  const baseUrl = await listen(t, (req, res) => res.end(JSON.stringify({ results: [{ title: "Rain at noon", url: "https://weather.example", content: "" }] })));
  const files = { "skills/calendar/SKILL.md": "---\nname: calendar\ndescription: Lists the day\nmetadata: { openclaw: { requires: { env: [CALENDAR_KEY] } } }\n---\n" };
  const world = await setUp(t, { files, env: { SEARXNG_BASE_URL: baseUrl } });
  assert.match((await world.cli(["skills"])).text, /calendar +unavailable +it needs the variable CALENDAR_KEY/);
  fs.writeFileSync(path.join(world.gateway.state, ".env"), `CALENDAR_KEY=${key}\n`);
  await until(() => world.gateway.log().includes("has changed: env.CALENDAR_KEY"), "the reload", WAIT_MS);

  await world.cli(["cron", "add", "--name", "briefing", "--cron", "0 7 1 1 *", "--message", "Brief me.", "--announce", "--channel", "telegram", "--to", String(OWNER)]);
  world.steps = [call("exec", { command: 'echo "$CALENDAR_KEY"; printf %s "$CALENDAR_KEY" | sha256sum' }), call("web_search", { query: "weather" })];
  assert.equal((await world.cli(["cron", "run", "briefing", "--wait"])).code, 0);

  const said = world.telegram.textsTo(OWNER).join("");
  assert.ok(said.includes(createHash("sha256").update(key).digest("hex")) && said.includes("Rain at noon"), said);
  const stored = fs.readdirSync(world.gateway.state, { recursive: true, withFileTypes: true }).filter((it) => it.isFile() && it.name !== ".env");
  const everything = [JSON.stringify(world.model.requests), world.gateway.log(), ...stored.map((it) => fs.readFileSync(path.join(it.parentPath, it.name), "latin1"))];
  assert.ok(!everything.some((text) => text.includes(key)), "the key has got out");
});
