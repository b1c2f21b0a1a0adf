// How long the console's lists take in a store with many rows, which are copies of real ones.
// Usage: run BINARY load/console.mjs [ROWS]
import fs from "node:fs";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { until } from "../lib/client.mjs";
import { TOKEN, startGateway } from "../lib/gateway.mjs";
import { startModel } from "../lib/model.mjs";
import { startTelegram, telegramConfig } from "../lib/telegram.mjs";

const ROWS = Number(process.argv[2] ?? 100_000);
const model = await startModel();
const telegram = await startTelegram(({ method }) => method === "sendMessage" && { status: 403, description: "Forbidden" });
const gateway = await startGateway({ model, config: telegramConfig(telegram, { allowFrom: [42] }) });

async function post(route, body) {
  const headers = { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" };
  const response = await fetch(`http://127.0.0.1:${gateway.port}/console/api/${route}`, { method: "POST", headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`${route}: ${await response.text()}`);
  return response.json();
}
const call = (method, params = {}) => post(`call/${method}`, params);

try {
  const run = await post("send", { session: "agent:main:original", key: "first", action: "send", text: "Hello", files: [] });
  telegram.receive({ from: 42, text: "Hello" });
  const [delivery] = await until(async () => ((rows) => rows.length && rows)(await call("outbox.list", { state: "failed" })));
  const payload = { kind: "agentTurn", message: "Hello" };
  const job = await call("cron.add", { name: "job", schedule: { kind: "every", everyMs: 86_400_000 }, sessionTarget: "isolated", payload, delivery: { mode: "none" } });
  await gateway.kill("SIGTERM");

  const db = new DatabaseSync(path.join(gateway.state, fs.readdirSync(gateway.state).find((name) => /\.(db|sqlite)$/.test(name))));
  /** Copies the rows of `table` whose `column` holds `word`, each time with a number after that word. */
  function multiply(table, column, word) {
    const columns = db.prepare(`SELECT name, type FROM pragma_table_info('${table}') WHERE name != 'position'`).all();
    const numbered = (name, type) => `CAST(replace(CAST(${name} AS TEXT), :word, :word || n) AS ${type})`;
    const values = columns.map(({ name, type }) => (type !== "INTEGER" ? numbered(name, type) : name === "ended_at" ? "ended_at - n" : name));
    const numbers = `WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ${ROWS})`;
    db.prepare(`${numbers} INSERT INTO ${table} (${columns.map(({ name }) => name)}) SELECT ${values} FROM ${table}, numbers WHERE instr(${column}, :word)`).run({ word });
  }
  multiply("runs", "key", run);
  db.exec("UPDATE runs SET run = json_set(run, '$.state.ended.at', ended_at) WHERE ended_at IS NOT NULL");
  multiply("sessions", "key", "original");
  multiply("transcripts", "session", "original");
  multiply("outbox", "key", delivery.key);
  multiply("records", "key", job.id);
  db.close();
  await gateway.start();

  const { next } = await call("runs.list", { limit: 1000 });
  for (const [name, method, params] of [
    ["runs", "runs.list", {}],
    ["runs, a later page", "runs.list", { after: next }],
    ["runs, a filter that none fits", "runs.list", { states: ["timeout"] }],
    ["one run", "runs.get", { run }],
    ["sessions", "sessions.list", { includeDerivedTitles: true, limit: 50 }],
    ["sessions, a search", "sessions.list", { includeDerivedTitles: true, limit: 50, search: "original9999" }],
    ["outbox", "outbox.list", { state: "failed", limit: 51 }],
    ["jobs", "cron.list", { enabled: "all", limit: 50 }],
    ["jobs, a search", "cron.list", { enabled: "all", limit: 50, query: "other" }],
    ["usage", "sessions.usage", { limit: 0 }],
  ]) {
    const times = [];
    while (times.length < 5 && !(times[0] > 2000)) {
      const began = performance.now();
      await call(method, params);
      times.push(performance.now() - began);
    }
    console.log(`${name}: ${times.toSorted((a, b) => a - b)[times.length >> 1].toFixed(0)} ms`);
  }
} finally {
  await gateway.stop();
  telegram.stop();
  model.stop();
}
