// The console in Chromium. With SCREENSHOTS set to a folder, each screen is saved there in both widths.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { after, afterEach, before, test } from "node:test";
import { promisify } from "node:util";
import { launch, openPage } from "../lib/browser.mjs";
import { until } from "../lib/client.mjs";
import { TOKEN, merge, provider } from "../lib/gateway.mjs";
import { PNG, connectParams, conversationOf, imagesOf, newDevice, unique, useGateway } from "../lib/rpc-helpers.mjs";
import { startTelegram, telegramConfig } from "../lib/telegram.mjs";
import { EVERY_PROTOCOL, UNFINISHED, bearer, calling, inTurn, jwt } from "../lib/users.mjs";

const MARKUP = `<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>`;
const telegram = await startTelegram();
const priced = (model) => ({ ...provider(model), models: provider(model).models.map((it) => ({ ...it, cost: { input: 300, output: 1500, cacheRead: 0, cacheWrite: 0 } })) });
const world = useGateway({
  files: { "tides.txt": "Low water is at 06:12.", "markup.txt": MARKUP },
  config: (model) =>
    merge(EVERY_PROTOCOL, {
      ...telegramConfig(telegram, { dmPolicy: "pairing", allowFrom: [42] }),
      models: { providers: { mock: priced(model) } },
      agents: { defaults: { heartbeat: { every: "12h" } }, entries: { main: { default: true }, ops: { name: MARKUP } } },
      budgets: { daily: { tokens: 5_000_000 }, monthly: { usd: 500 } },
    }),
});
const origin = () => `http://127.0.0.1:${world.gateway.port}`;
const newLink = async () => (await promisify(execFile)(process.env.GATEWAY, ["console"], { env: world.gateway.env })).stdout.trim();
const prompt = (text, ...replies) => Object.assign(world.prompt(inTurn(...replies)), { text });

let browser, page, problems;
const see = (text) => page.getByText(text).first().waitFor();
const button = (name, within = page) => within.getByRole("button", { name, exact: true }).first();
const row = (text) => page.getByRole("row").filter({ hasText: text }).first();
const go = (place) => page.goto(`${origin()}/console#/${place}`);
const answers = () => page.locator(".message.assistant .markdown").allInnerTexts();

before(async () => {
  browser = await launch();
  ({ page, problems } = await openPage(browser));
  page.on("request", (request) => /^(blob:)?http:\/\/127\.0\.0\.1:/.test(request.url()) || problems.push(request.url()));
});
afterEach(async () => assert.deepEqual([problems.splice(0), await page.evaluate(() => window.hacked)], [[], undefined]));
after(() => Promise.all([browser?.close(), telegram.stop()]));

/** Checks that the screen fits a phone and a desktop. */
async function look(name) {
  for (const [width, height, colorScheme] of [[390, 800, "dark"], [1280, 860, "light"]]) {
    await page.setViewportSize({ width, height });
    await page.emulateMedia({ colorScheme });
    if (process.env.SCREENSHOTS) await page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}-${width}.png`) });
    const wide = await page.locator("html, main, .log, dialog").evaluateAll((all) => all.filter((it) => it.scrollWidth > it.clientWidth).length);
    assert.equal(wide, 0, `${name} is wider than ${width}`);
  }
}

async function say(text, session) {
  if (session) await go(`chat/agent:main:${session}`);
  await page.getByRole("heading", { name: session ?? "agent:" }).waitFor();
  await page.getByRole("textbox", { name: "Message" }).fill(text);
  await page.keyboard.press("Enter");
}

/** Starts a run of a tenant's user, and resolves with its stream's text when it pauses or ends. */
async function asUser(sub, text, more) {
  const body = JSON.stringify({ id: unique("chat"), message: { id: "1", role: "user", parts: [{ type: "text", text }] }, ...more });
  return (await fetch(`${origin()}/ai/chat`, { method: "POST", headers: bearer(jwt({ sub })), body })).text();
}

test("a link logs in once, and leaves nothing in the address", async () => {
  assert.ok(world.gateway.log().includes(`${origin()}/console`));
  await go("runs");
  await page.getByLabel("Token").fill("a guess");
  await button("Log in").click();
  await see("That is wrong");
  await look("login");

  const link = await newLink();
  assert.ok(!link.includes(TOKEN));
  await page.goto(link);
  await see("There are no runs yet.");
  assert.equal(page.url(), `${origin()}/console#/runs`);
  await look("empty");

  const other = (await openPage(browser)).page;
  await other.goto(link);
  await other.getByText("The link did not log in.").waitFor();
  await other.getByLabel("Token").fill(TOKEN);
  await other.keyboard.press("Enter");
  await other.getByRole("button", { name: "Log out" }).click();
  await other.reload();
  await other.getByLabel("Token").waitFor();
  assert.ok(!other.url().includes(TOKEN));
  await other.close();
});

test("another origin can use neither the login nor the page", async (t) => {
  const site = http.createServer((_, response) => response.writeHead(200, { "content-type": "text/html" }).end(`<iframe src="${origin()}/console"></iframe>`));
  await promisify(site.listen.bind(site))(0, "127.0.0.1");
  t.after(() => (site.close(), site.closeAllConnections()));
  const other = await page.context().newPage();
  await other.goto(`http://127.0.0.1:${site.address().port}/`);
  assert.equal(await other.frameLocator("iframe").locator(".frame").count(), 0);
  const asked = other.waitForResponse(/runs.list/);
  await other.evaluate((url) => fetch(url, { method: "POST", mode: "no-cors", credentials: "include", body: "{}" }).catch(() => {}), `${origin()}/console/api/call/runs.list`);
  assert.equal((await asked).status(), 403);
  await other.close();

  const pass = await page.evaluate(() => localStorage.getItem("cheliped.pass:/console/api/"));
  const status = async (route, headers) => (await fetch(`${origin()}/console/api/${route}`, { method: "POST", headers, body: "{}" })).status;
  const list = "call/runs.list";
  const statuses = [status(list, bearer(pass)), status(list, { ...bearer(pass), origin: "https://app.example" }), status(list), status(list, bearer(jwt({ sub: "ann" }))), status("login", bearer(pass))];
  assert.deepEqual(await Promise.all(statuses), [200, 403, 401, 401, 401]);
});

test("a chat has Markdown, calls that unfold, files, an approval, edit and regenerate", async () => {
  const answer = "## Tides\n\nLow water is at **06:12**.\n\n| Day | Low |\n|---|---|\n| Friday | 06:12 |\n\n- Bring boots\n- Leave by `07:30`";
  const first = prompt("When is low water?", calling("read", { path: "tides.txt" }, "Let me look."), calling("exec", { command: "echo $((6 * 7))" }), { text: answer });
  await go("chat");
  await button("New chat").click();
  await button("Start").click();
  await page.locator("input[type=file]").setInputFiles({ name: "shore.png", mimeType: "image/png", buffer: Buffer.from(PNG, "base64") });
  await say(first.text);
  await button("Allow").waitFor();
  await look("approval");
  await button("Allow").click();
  await page.getByRole("cell", { name: "Friday" }).waitFor();
  await page.locator("summary", { hasText: "tides.txt" }).click();
  await see("Low water is at 06:12.");
  assert.deepEqual([imagesOf(first.calls[0]).length, /42/.test(first.calls[2].turn)], [1, true]);
  await page.waitForFunction(() => document.querySelector(".files img")?.naturalWidth === 1);
  await button("Regenerate").waitFor();
  await look("chat");

  const edited = prompt("And high water?", { text: "At noon." }, { text: "At 12:24." });
  await button("Edit").click();
  await page.getByRole("dialog").getByRole("textbox").fill(edited.text);
  await button("Send", page.getByRole("dialog")).click();
  await see("At noon.");
  await button("Regenerate").click();
  await see("At 12:24.");
  assert.deepEqual([await answers(), imagesOf(edited.calls[1]).length, conversationOf(edited.calls[1]).includes(first.text)], [["At 12:24."], 1, false]);
  await page.getByRole("link", { name: "Chat", exact: true }).click();
  await page.getByRole("navigation", { name: "Sessions" }).getByRole("link", { name: edited.text }).waitFor();
  await look("sessions");
});

test("a reload in mid-reply carries on, and stop ends the reply", async () => {
  const endless = prompt("Count the waves.", UNFINISHED);
  await say(endless.text, "waves");
  await see("Half..");
  await page.reload();
  await see("Half......");
  assert.deepEqual([(await answers()).length, endless.calls.length], [1, 1]);
  await say(prompt("And the gulls.", { text: "Twelve gulls." }).text, "waves");
  await see("Queued");
  await button("Stop").click();
  await until(() => endless.calls[0].closed);
  await see("Twelve gulls.");
  await button("Stop").waitFor({ state: "hidden" });
});

test("a chat shows the approval of another client's run, and a double click decides on one call only", async () => {
  const asking = ["tidy", "sweep"].map((name) => prompt(`Please ${name}.`, calling("exec", { command: `echo ${name}` }), { text: "Tidied." }));
  for (const [index, { text }] of asking.entries()) await world.client.startAgent({ sessionKey: `agent:main:chore-${index}`, message: text });
  await go("waiting");
  await page.locator(".request").nth(1).waitFor();
  await button("Allow").click();
  await page.locator(".request").nth(1).waitFor({ state: "hidden" });
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await page.locator(".request a").click();
  await page.getByRole("link", { name: "agent:main:chore-" }).click();
  await button("Stop").waitFor();
  await button("Allow").click();
  await see("Tidied.");
});

test("across kill -9 the chat carries on, and the run shows its retry, its approval, the crash and its sub-agent", async () => {
  const task = prompt("Check the ferry times.", { text: "The ferry leaves at 09:40." });
  const slowly = (reply) => ({ ...reply, chunks: ["I will ", "check ", "first."], text: undefined, gapMs: 150 });
  const plan = prompt("Plan tomorrow's trip to the island.", { status: 500 }, slowly(calling("exec", { command: "sleep 0.4; date +%A" })), UNFINISHED, calling("sessions_spawn", { task: task.text }), { chunks: ["Leave at 09:00. ", "The ferry times follow."], gapMs: 400 }, { text: "NO_REPLY" });
  await say(plan.text, "trip");
  await button("Allow").click({ delay: 600 });
  await see("Half..");
  await world.halt("SIGKILL");
  await see("The gateway does not answer, so");
  await look("offline");
  await world.resume();
  await see("Leave at 09:00. The ferry times follow.");
  await page.getByText("The gateway does not answer, so").waitFor({ state: "hidden" });
  assert.deepEqual((await answers()).slice(0, 2), ["I will check first.", "Leave at 09:00. The ferry times follow."]);

  await page.getByRole("link", { name: "See the run" }).first().click();
  await row(task.text).getByText("ok", { exact: true }).waitFor();
  const titles = await page.locator(".timeline strong").allInnerTexts();
  assert.deepEqual(titles, ["Waited for its turn", "mock/main", "Parked", "exec", "Crash", "mock/main", "sessions_spawn", "mock/main"]);
  const { pauses: [parked], steps } = await world.client.request("runs.get", { run: page.url().split("/").at(-1) });
  assert.ok(parked.from - steps[1].at < parked.until - parked.from, "the run is parked from its call on, and not only from the decision");
  await see("Retried after mock/main: server_error");
  await see(/\d+ tokens · \$0\.\d+/);
  await look("run");
  await page.getByRole("link", { name: task.text }).click();
  await see("Started by");
});

test("runs are live, filter by their address and page, and one can be aborted", async () => {
  await go("runs");
  await Promise.all(Array.from({ length: 52 }, (_, index) => world.client.agent({ sessionKey: `agent:ops:bulk-${index % 8}`, message: `Check server ${index}.` })));
  await asUser("ann", "Where is my order?");
  const endless = prompt("Watch the harbour.", UNFINISHED);
  await world.client.startAgent({ sessionKey: "agent:main:harbour", message: endless.text });
  await row(endless.text).getByText("running").waitFor();
  await look("runs");

  const inputs = (count) => until(async () => ((all) => all.length === count && all)(await page.locator("tbody a").allInnerTexts()), `${count} rows`);
  await page.getByRole("textbox", { name: "Agent" }).fill("ops");
  await page.keyboard.press("Enter");
  await page.waitForURL(/agent=ops/);
  await row(endless.text).waitFor({ state: "hidden" });
  const newest = await inputs(50);
  await page.getByRole("link", { name: "Older" }).click();
  assert.equal(new Set([...newest, ...(await inputs(2))]).size, 52);
  await go("runs?tenant=default&source=user");
  assert.deepEqual(await inputs(1), ["Where is my order?"]);

  await go("runs");
  await page.getByLabel("State").selectOption("running");
  await inputs(1);
  await page.getByRole("link", { name: endless.text }).click();
  await button("Abort").click();
  await see("Ended: aborted");
  await go("runs/no-such-run");
  await page.getByRole("alert").getByText("there is no run").waitFor();
  await look("error");
});

test("approvals, deferred calls and pairing requests each get their decision", async () => {
  const denied = prompt("Clear the cache.", calling("exec", { command: "rm -r cache" }), { text: "I did not." });
  await world.client.startAgent({ sessionKey: "agent:main:cache", message: denied.text });
  const deferred = prompt("Find me a shop.", calling("locate", { exact: true }), { text: "Found." });
  await asUser("bob", deferred.text, { tools: { locate: { parameters: { type: "object" } } } });
  telegram.receive({ from: 77, text: "Hello?" });
  const [sign, socket] = [newDevice(), await world.open({ headers: { "x-forwarded-for": "203.0.113.7" } })];
  await socket.request("connect", sign(connectParams(), socket.challenge));

  const { paired } = await world.client.request("device.pair.list", {});
  await page.keyboard.type("gw");
  await Promise.all(["Deny", "Give a result", "Let in", "Pair"].map((name) => button(name).waitFor()));
  await look("waiting");
  for (const name of ["Deny", "Let in", "Pair"]) {
    await button(name).click();
    await button(name).waitFor({ state: "hidden" });
  }
  await button("Give a result").click();
  await page.getByRole("textbox", { name: "Result" }).fill("Bergen");
  await button("Send").click();
  await see("Nothing waits for you.");
  await until(() => denied.calls[1] && deferred.calls[1]);
  assert.deepEqual([/denied/.test(denied.calls[1].turn), deferred.calls[1].turn], [true, "Bergen"]);
  assert.deepEqual((await world.client.request("device.pair.list", {})).paired.length, paired.length + 1);
  telegram.receive({ from: 77, text: prompt("May I now?", { text: "Welcome." }).text });
  await until(() => telegram.textsTo(77).includes("Welcome."));
});

test("a job is created, edited and run, and a heartbeat is woken", async () => {
  const briefing = prompt("Write the morning briefing.", { text: "Calm seas today." });
  await go("jobs");
  await button("New job").click();
  await page.getByLabel("Name").fill("Briefing");
  await page.getByRole("textbox", { name: "Task" }).fill(briefing.text);
  await page.getByRole("textbox", { name: "Expression" }).fill("every morning");
  await page.getByLabel("Send the answer to").selectOption("telegram");
  await page.getByRole("textbox", { name: "Chat" }).fill("42");
  await button("Save").click();
  await page.getByRole("dialog").getByRole("alert").waitFor();
  await look("job-form");
  await page.getByRole("textbox", { name: "Expression" }).fill("30 7 * * *");
  await button("Save").click();
  await see("The job has not run yet.");
  await button("Edit").click();
  await page.getByRole("combobox", { name: "Schedule" }).selectOption("every");
  await page.getByRole("spinbutton").fill("6");
  await button("Save").click();
  await see("Every 6 h");
  const id = page.url().split("/").at(-1);
  await world.client.request("cron.update", { id, patch: { schedule: { kind: "every", everyMs: 3_600_000, anchorMs: 5000 }, delivery: { to: "43", threadId: 7 } } });
  await page.reload();
  await button("Edit").click();
  await page.getByRole("spinbutton").fill("6");
  await page.getByRole("textbox", { name: "Chat" }).fill("42");
  await button("Save").click();
  await see("Every 6 h");
  const { schedule, delivery } = await world.client.request("cron.get", { id });
  assert.deepEqual([schedule.anchorMs, delivery.to, delivery.threadId], [5000, "42", undefined]);
  await button("Run now").click();
  await row("Calm seas today.").getByText("delivered").waitFor();
  assert.ok(telegram.textsTo(42).includes("Calm seas today."));
  await look("job");

  const beat = prompt("The owner asks for a heartbeat now.", { text: "HEARTBEAT_OK" });
  await go("jobs");
  await button("Checklist").click();
  await page.getByRole("dialog").getByRole("textbox").fill("- Look at the barometer.");
  await button("Save").click();
  await until(() => fs.existsSync(path.join(world.gateway.workspace, "HEARTBEAT.md")));
  await button("Beat now").click();
  await beat.asked();
  await row("Every 12 h").getByText(/^in 1\d h|^in \d h/).waitFor();
  await row("Every 12 h").locator(".badge").waitFor();
  await look("jobs");
  await page.getByRole("link", { name: "History" }).first().click();
  await row("heartbeat").waitFor();
});

test("the outbox says why a message failed and retries it, and channels show their state", async () => {
  telegram.script = ({ method }) => method === "sendMessage" && { status: 403, description: `Forbidden: ${MARKUP}` };
  const question = prompt("Is the bridge open?", { text: "It is open." });
  telegram.receive({ from: 42, text: question.text });
  await go("outbox");
  await row("It is open.").getByText(MARKUP).waitFor();
  await look("outbox");
  telegram.script = () => {};
  await button("Retry").click();
  await see("Every message has arrived.");
  await until(() => telegram.textsTo(42).includes("It is open."));
  await go("runs?source=channel");
  await page.getByRole("link", { name: question.text }).click();
  await page.getByRole("listitem").filter({ hasText: "Delivery to telegram" }).getByText("sent").waitFor();
  await go("channels");
  await row("Telegram").getByText("connected").waitFor();
  await look("channels");
});

test("usage is plotted by day, agent, model and tenant, against the budgets", async () => {
  const { totals } = await world.client.request("sessions.usage", {});
  await go("usage");
  for (const [plot, name] of [["By agent", "ops"], ["By model", "mock/main"], ["By tenant", "default"], ["Budgets", "of 5M tokens"]]) {
    await page.getByRole("region", { name: plot }).getByText(name).waitFor();
  }
  const days = await page.locator(".columns span").evaluateAll((all) => all.map((it) => Number(it.title.split(": ")[1].replaceAll(",", ""))));
  assert.deepEqual([days.length, days.reduce((sum, tokens) => sum + tokens)], [30, totals.totalTokens]);
  await page.getByLabel("Measure").selectOption("cost");
  await page.getByRole("region", { name: "By model" }).getByText(`$${totals.totalCost.toFixed(2)}`).waitFor();
  await look("usage");
});

test("markup in every field stays text, and nothing is fetched or run", async () => {
  const reply = `${MARKUP}\n\nText ${MARKUP} ![](http://192.0.2.1/pixel.png) [press](javascript:window.hacked=1) [data](data:text/html,x)`;
  const hostile = prompt(`Say ${MARKUP}`, calling("read", { path: "markup.txt" }), calling(MARKUP, { [MARKUP]: MARKUP }), calling("exec", { command: `echo '${MARKUP}'` }), { text: reply });
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" onload="window.hacked=1"/>`;
  const isText = async (what = MARKUP) => {
    await page.locator("main").getByText(what).first().waitFor({ state: "attached" });
    assert.equal(await page.locator("body :is(img, script, svg, iframe), a[href^=javascript], a[href^=data]").count(), 0);
  };
  const session = `agent:main:${MARKUP}`.toLowerCase();
  await go(`chat/${encodeURIComponent(session)}`);
  await page.getByRole("heading", { name: session }).waitFor();
  await page.locator("input[type=file]").setInputFiles({ name: `<img src=x>.svg`, mimeType: "image/svg+xml", buffer: Buffer.from(svg) });
  await say(hostile.text);
  await button("Allow").waitFor();
  await world.client.request("sessions.patch", { key: session, label: MARKUP.slice(0, 60) });
  await asUser(MARKUP, prompt(`Ask ${MARKUP}`, calling("locate", { [MARKUP]: MARKUP })).text, { tools: { locate: { parameters: { type: "object" } } } });
  telegram.receive({ from: 78, text: "Hi" }).message.from.first_name = MARKUP;
  await page.getByRole("link", { name: "Waiting" }).click();
  await button("Let in").waitFor();
  await isText();
  await button("Allow").click();
  await page.goBack();
  await isText("http://192.0.2.1/pixel.png");
  await button("Regenerate").waitFor();
  for (const call of await page.locator("summary").all()) await call.click();
  await look("markup");

  const [download, served] = await Promise.all([page.waitForEvent("download"), page.waitForResponse(/api\/file/), page.locator(".message .chip").click()]);
  assert.equal(fs.readFileSync(await download.path(), "utf8"), svg);
  assert.partialDeepStrictEqual(served.headers(), { "content-type": "application/octet-stream", "content-disposition": "attachment", "x-content-type-options": "nosniff" });

  await page.getByRole("link", { name: "See the run" }).click();
  await see("Timeline");
  await isText();
  await look("markup-run");
  const { id } = await world.client.request("cron.add", { name: MARKUP, schedule: { kind: "every", everyMs: 3_600_000 }, sessionTarget: "isolated", payload: { kind: "agentTurn", message: hostile.text }, delivery: { mode: "none" } });
  await world.client.request("cron.run", { id });
  for (const place of ["runs", `runs?tenant=${encodeURIComponent(MARKUP)}`, "jobs", `jobs/${id}`]) {
    await go(place);
    await isText(place.includes("tenant") ? "No run fits." : MARKUP);
  }
  await row("pixel.png").waitFor();
  await button("Edit").click();
  assert.equal(await page.getByLabel("Name").inputValue(), MARKUP);
  await isText();
});
