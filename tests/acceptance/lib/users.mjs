// The JSON Web Tokens of a tenant's users.
import { createHmac, sign } from "node:crypto";

export const SECRET = "a-shared-secret-of-more-than-32-bytes";

const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");

/** A token that lasts an hour, unless `claims` say otherwise. `key` is a secret or a private key. */
export function jwt(claims, { alg = "HS256", key = SECRET, kid } = {}) {
  const text = `${encode({ alg, kid })}.${encode({ exp: Math.floor(Date.now() / 1000) + 3600, ...claims })}`;
  const signature =
    alg === "HS256"
      ? createHmac("sha256", key).update(text).digest()
      : sign(alg === "EdDSA" ? null : "sha256", Buffer.from(text), { key, dsaEncoding: "ieee-p1363" });
  return `${text}.${signature.toString("base64url")}`;
}

export const bearer = (token) => ({ authorization: `Bearer ${token}` });

/** Every protocol, for the owner and for users. Each command needs approval. */
export const EVERY_PROTOCOL = {
  gateway: {
    auth: { jwt: { secret: SECRET, mayApprove: true } },
    controlUi: { allowedOrigins: ["https://app.example"] },
    http: { endpoints: Object.fromEntries(["chatCompletions", "responses", "aiSdk", "agUi", "mcp"].map((name) => [name, { enabled: true }])) },
  },
  tools: { exec: { ask: "always" } },
};

/** A model's replies, one for each request. The last one is repeated. */
export const inTurn = (...replies) => () => (replies.length > 1 ? replies.shift() : replies[0]);

export const calling = (name, args, text) => ({ text, toolCalls: [{ name, args }] });

/** A reply that begins with `Half` and does not end. */
export const UNFINISHED = { chunks: ["Half", ...Array(3000).fill(".")], gapMs: 100 };
