// `cheliped devices`, with a device that signs in from behind a proxy.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { isReference } from "../lib/gateway.mjs";
import { connectParams, newDevice, useGateway } from "../lib/rpc-helpers.mjs";

const world = useGateway();
const devices = (...args) => execFileSync(process.env.GATEWAY, ["devices", ...args], { env: world.gateway.env, encoding: "utf8" });

test("an operator rejects, approves and removes a device", { skip: isReference }, async () => {
  const device = newDevice();
  const login = async () => {
    const socket = await world.open({ headers: { "x-forwarded-for": "192.0.2.1" } });
    return { socket, ...(await socket.request("connect", device(connectParams(), socket.challenge))) };
  };
  const rejected = (await login()).error.details.requestId;
  assert.match(devices("list"), new RegExp(`^${rejected} .* operator.read,operator.write `, "m"));
  devices("reject", rejected);
  assert.deepEqual(JSON.parse(devices("list", "--json")).pending, []);

  const { deviceId } = JSON.parse(devices("approve", (await login()).error.details.requestId, "--json")).device;
  const { socket, ok } = await login();
  assert.ok(ok && devices("list").includes(deviceId));
  devices("remove", deviceId);
  assert.equal(await socket.closed(), 1008);
  assert.equal((await login()).error.details.code, "PAIRING_REQUIRED");
});
