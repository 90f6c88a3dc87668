import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { AccessDenied, Unavailable } from "outrider";

import { Sidecar, thrown } from "./support.js";

const sidecar = new Sidecar();
const file = (name: string) => join(sidecar.folder, name);
const [APP, TEAM] = ["the-supervisors-secret", "the-agents-own-secret"];
const tls = { tlsCa: file("sidecar.pem"), clientCert: file("client.pem"), clientKey: file("client.key") };

before(() => {
  for (const name of ["sidecar", "client"]) {
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout ${name}.key`;
    const request = `req -x509 ${key} -subj /CN=${name} -addext subjectAltName=IP:127.0.0.1 -out ${name}.pem`;
    execFileSync("openssl", request.split(" "), { cwd: sidecar.folder, stdio: "pipe" });
  }
  const tokens = [
    { name: "app", secret: APP, role: "supervisor", spaces: ["*"] },
    { name: "team", secret: TEAM, role: "agent", spaces: ["*"], agents: ["coder"] },
  ];
  writeFileSync(file("tokens.yaml"), JSON.stringify({ tokens }), { mode: 0o600 });
  sidecar.flags = "--tokens tokens.yaml --tls-cert sidecar.pem --tls-key sidecar.key --tls-client-ca client.pem".split(
    " ",
  );
  return sidecar.start();
});
after(() => sidecar.remove());

test("over mutual TLS, a token does what its role allows", async () => {
  await sidecar.connect({ ...tls, space: "web", token: APP }).openTask("fix");
  const task = sidecar.connect({ ...tls, space: "web", token: TEAM }).task("fix");
  const coder = task.agent("coder");
  await coder.lock("draft", () => coder.board.put("draft", 1));
  await thrown(AccessDenied, task.raiseLimits({ tokens: 1 }));
});

test("credentials come from the environment", async (t) => {
  const variables = {
    OUTRIDER_TOKEN: `${APP}\n`,
    OUTRIDER_TLS_CA: tls.tlsCa,
    OUTRIDER_CLIENT_CERT: tls.clientCert,
    OUTRIDER_CLIENT_KEY: tls.clientKey,
  };
  Object.assign(process.env, variables);
  t.after(() => Object.keys(variables).forEach((name) => delete process.env[name]));
  assert.equal((await sidecar.connect().board.put("key", 1)).value, 1);
});

test("with no token, calls and workers are denied at once", async () => {
  const client = sidecar.connect(tls);
  await thrown(AccessDenied, client.board.get("key"));
  client.worker("coder", (step) => step.done());
  await thrown(AccessDenied, client.runWorkers());
});

test("an untrusted sidecar is denied, and one that wants a certificate is unavailable without it", async () => {
  const misled = sidecar.connect({ ...tls, tlsCa: tls.clientCert, token: APP });
  assert.match((await thrown(AccessDenied, misled.board.get("key"))).message, /check tlsCa/);
  await thrown(Unavailable, sidecar.connect({ tlsCa: tls.tlsCa, token: APP, timeout: 0.5 }).board.get("key"));
});
