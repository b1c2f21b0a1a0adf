// OpenClaw's own interfaces: its TUI in a terminal, its Control UI in Chromium, and its command line.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import xterm from "@xterm/headless";
import { launch, openPage } from "../lib/browser.mjs";
import { until } from "../lib/client.mjs";
import { OPENCLAW, TOKEN, merge } from "../lib/gateway.mjs";
import { PNG, imagesOf, unique, useGateway } from "../lib/rpc-helpers.mjs";
import { BOT_TOKEN, startTelegram, telegramConfig } from "../lib/telegram.mjs";
import { UNFINISHED, calling, inTurn } from "../lib/users.mjs";

const telegram = await startTelegram();
const world = useGateway({
  config: () =>
    merge(telegramConfig(telegram, { allowFrom: [42] }), {
      gateway: { controlUi: { root: path.join(path.dirname(OPENCLAW), "dist/control-ui") } },
      tools: { exec: { ask: "always" } },
    }),
  files: { "AGENTS.md": "Be brief.\n", "note.txt": "the tide is low", "skills/tidetable/SKILL.md": "---\nname: tidetable\ndescription: Knows the tides\n---\n" },
});
after(() => telegram.stop());

/** The environment of a client that shares only the socket with the gateway. */
function environment() {
  const home = fs.mkdtempSync(path.join(world.gateway.home, "client-"));
  const { PATH, NODE_COMPILE_CACHE, OPENCLAW_NO_RESPAWN, OPENCLAW_OFFLINE } = world.gateway.env;
  const gateway = { OPENCLAW_GATEWAY_URL: world.gateway.url, OPENCLAW_GATEWAY_TOKEN: TOKEN };
  return { PATH, NODE_COMPILE_CACHE, OPENCLAW_NO_RESPAWN, OPENCLAW_OFFLINE, HOME: home, OPENCLAW_STATE_DIR: path.join(home, "state"), ...gateway };
}

test("the TUI chats with a tool call, takes its commands, and shows no error", async (t) => {
  const terminal = new xterm.Terminal({ cols: 140, rows: 200, allowProposedApi: true });
  // The banner has a random slogan, and one of them speaks of errors.
  const env = { ...environment(), OPENCLAW_HIDE_BANNER: "1", TERM: "xterm-256color", NODE: process.execPath, OPENCLAW };
  const command = 'stty cols 140 rows 200; exec "$NODE" "$OPENCLAW" tui --url "$OPENCLAW_GATEWAY_URL" --token "$OPENCLAW_GATEWAY_TOKEN" --session terminal';
  const child = spawn("script", ["-qefc", command, "/dev/null"], { env });
  t.after(() => child.kill("SIGKILL"));
  let written = "";
  child.stdout.on("data", (bytes) => ((written += bytes), terminal.write(bytes)));
  const { active } = terminal.buffer;
  const screen = () => Array.from({ length: active.length }, (_, row) => active.getLine(row).translateToString(true)).join("\n");
  const shown = (pattern) => until(() => screen().match(pattern), pattern, 120_000).catch(() => assert.fail(`no ${pattern} in:\n${screen().trim()}`));
  const enter = async (text, expected) => {
    child.stdin.write(text);
    await shown(text);
    // Keys that come at once count as pasted text.
    await new Promise((resolve) => setTimeout(resolve, 200));
    child.stdin.write("\r");
    await shown(expected);
  };

  const [first, second] = [world.prompt(), world.prompt(inTurn(calling("read", { path: "note.txt" }), { text: "It is low water." }))];
  await shown(/connected \| idle/);
  await enter(first.text, first.answer);
  await enter("/verbose full", /verbose full \|/);
  await enter(second.text, "It is low water.");
  await shown("the tide is low");
  await shown(/\| main \|.*tokens \d+\/200k/);
  assert.deepEqual([first.answer, "It is low water."].map((text) => screen().split(text).length - 1), [1, 1]);
  await enter("/usage tokens", "usage footer: tokens");
  await enter("/new", /new session/);
  assert.doesNotMatch(written, /failed|error|unknown method/i);
});

test("the command line sends a message, and reads logs, skills, models, approvals and MCP", async (t) => {
  const env = { ...environment(), CI: "true" };
  const cli = async (...args) => (await promisify(execFile)(process.execPath, [OPENCLAW, ...args], { env, cwd: env.HOME })).stdout;
  const [notice, prompt] = [unique("notice"), world.prompt()];
  await until(telegram.polling, "the first poll");
  await cli("message", "send", "--channel", "telegram", "--target", "42", "-m", notice);
  assert.deepEqual(telegram.textsTo(42), [notice]);
  assert.match(await cli("logs", "--limit", "50"), /listening on/);
  assert.match(await cli("skills", "list"), /tidetable/);
  assert.match(await cli("models", "list"), /mock\/main/);
  assert.match(await cli("approvals", "get", "--gateway"), /always/);
  assert.match(await cli("approvals", "pending"), /No pending/i);

  telegram.receive({ from: 42, text: prompt.text });
  await until(() => telegram.textsTo(42).includes(prompt.answer));
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command: process.execPath, args: [OPENCLAW, "mcp", "serve"], env }));
  t.after(() => client.close());
  const call = async (name, args) => JSON.stringify(await client.callTool({ name, arguments: args }));
  const session_key = "agent:main:main";
  assert.match(await call("conversations_list", {}), /agent:main:main/);
  assert.match(await call("messages_read", { session_key }), new RegExp(prompt.answer));
  await call("messages_send", { session_key, text: "from MCP" });
  assert.equal(telegram.textsTo(42).at(-1), "from MCP");
});

test("the Control UI chats with a file, an approval and a tool call, and its screens show no error", async (t) => {
  const browser = await launch();
  t.after(() => browser.close());
  const { page, problems } = await openPage(browser);
  const base = `http://127.0.0.1:${world.gateway.port}`;
  const visible = (text) => page.getByText(text).locator("visible=true");
  const sees = async (...texts) => {
    for (const text of texts) await visible(text).first().waitFor();
    assert.deepEqual([await page.locator("[role=alert]:visible, .callout.danger:visible").allInnerTexts(), problems], [[], []], page.url());
  };
  const visit = (screen, ...texts) => page.goto(`${base}/${screen}`).then(() => sees(...texts));
  const say = async (text) => {
    await page.locator("textarea:visible").first().fill(text);
    await page.keyboard.press("Enter");
  };

  const [first, looking, endless] = [world.prompt(), world.prompt(), world.prompt(UNFINISHED)];
  const running = world.prompt(inTurn(calling("exec", { command: "echo tide" }), { text: "The command has run." }));
  await visit(`new#token=${TOKEN}`);
  await page.getByText("main").locator("visible=true").first().waitFor();
  await say(first.text);
  await sees(first.answer);
  await page.locator("input[type=file]").first().setInputFiles({ name: "dot.png", mimeType: "image/png", buffer: Buffer.from(PNG, "base64") });
  await page.locator("img[src^='blob:'], img[src^='data:image/png']").first().waitFor({ state: "attached" });
  await say(looking.text);
  await sees(looking.answer);
  assert.equal(imagesOf(looking.calls[0]).length, 1);
  await say(running.text);
  await page.getByRole("button", { name: /always allow/i }).first().click();
  await sees("The command has run.");
  assert.match(running.calls[1].turn, /^tide/);
  await say(endless.text);
  await sees(/^Half/);
  await page.getByRole("button", { name: /stop/i }).first().click();
  await until(() => endless.calls[0].closed);

  await page.reload();
  await sees(looking.answer, "The command has run.");
  assert.equal(await page.locator(".chat-thread").getByText(looking.answer).locator("visible=true").count(), 1);
  await until(() => page.locator("img[src*='mediaTicket']").evaluateAll((images) => images.some((image) => image.naturalWidth === 1)), "the picture");

  await world.client.request("cron.add", { name: "Tide watch", schedule: { kind: "every", everyMs: 3_600_000 }, payload: { kind: "agentTurn", message: "Look." } });
  await visit("sessions", /rows/);
  await visit("cron", "Tide watch");
  await visit("skills", "Knows the tides");
  await visit("usage", /sessions? in range/);
  await visit("logs", /listening on/);
  await visit("settings/channels", "Running");
  await visit("settings/devices", "connected");
  await visit("settings/approvals", "User decision", "echo tide");
  await page.getByRole("button", { name: /revoke/i }).click();
  await until(async () => !(await world.client.request("exec.approval.grants.list", {})).grants.length);
  await visit("settings/agents/main/files", "AGENTS.md");
  await until(async () => (await page.locator("textarea:visible").inputValue()) === "Be brief.\n");
  await page.locator("textarea:visible").fill("Be kind.\n");
  await page.getByRole("button", { name: "Save" }).locator("visible=true").first().click();
  await until(() => fs.readFileSync(path.join(world.gateway.workspace, "AGENTS.md"), "utf8") === "Be kind.\n");
  await visit("settings/advanced", "Raw");
  const html = await page.content();
  assert.ok(![TOKEN, BOT_TOKEN, "test-key"].some((secret) => html.includes(secret)));
});
