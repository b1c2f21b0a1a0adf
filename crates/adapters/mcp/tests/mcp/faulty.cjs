// An MCP server on stdio that misbehaves on request.
const send = (message) => process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
const say = (text) => ({ content: [{ type: "text", text }] });
const changed = () => send({ method: "notifications/tools/list_changed" });
const seen = [];
let listing = process.argv[2];

const tools = {
  seen: () => say(seen.join(" ")),
  pid: () => say(String(process.pid)),
  hang() {},
  freeze: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
  die() {
    require("node:fs").appendFileSync("deaths", "x");
    console.error("out of cheese");
    process.exit(3);
  },
  grow() {
    tools.grown = () => say("");
    changed();
    return say("");
  },
  break() {
    listing = "broken";
    changed();
    return say("");
  },
  huge: () => say("x".repeat(17 << 20)),
  pester() {
    for (let id = 0; id < 2000; id++) send({ id, method: "ping" });
  },
  mislabel: () => ({
    content: ["<svg/>", "GIF89a"].map((data) => ({ type: "image", mimeType: "image/png", data: btoa(data) })),
    structuredContent: { n: 1 },
  }),
};
const inputSchema = {
  $schema: "http://json-schema.org/draft-07/schema#",
  allOf: [{ properties: { id: { type: "string" } }, required: ["id"] }],
  oneOf: ["a", "b"].map((kind) => ({ properties: { kind: { const: kind } }, required: ["kind"] })),
};
const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: { listChanged: true } },
    serverInfo: { name: "faulty", version: "1" },
  }),
  ping: () => ({}),
  "tools/call": ({ name }) => tools[name](),
  "tools/list"(params) {
    if (listing === "endless") return { tools: [], nextCursor: String(seen.length) };
    const [names, at] = [Object.keys(tools), Number(params?.cursor ?? 0)];
    const nextCursor = at + 1 < names.length ? String(at + 1) : undefined;
    return { tools: [{ name: names[at], inputSchema }], nextCursor };
  },
};

console.log("a banner that is not JSON");
require("node:readline").createInterface(process.stdin).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  seen.push(params?.name ?? method);
  if (method === "tools/list" && listing === "broken") return send({ id, error: { code: -32603, message: "no" } });
  const result = methods[method]?.(params);
  if (result) send({ id, result });
});
