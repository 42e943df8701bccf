import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";
import { json } from "node:stream/consumers";
import { extract } from "tar";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { createTemporaryDirectory } from "../../infra/sandbox/processes/child-processes.ts";
import { runPageCommands } from "../docs/run-commands.ts";
import { executeFlotilla, spawnFlotilla, waitForAssertion, waitUntil } from "../support/index.ts";

// These tests run the packed package outside the checkout, where its node_modules cannot be resolved.
const temporaryDirectory = createTemporaryDirectory("flotilla-test-");
const sandboxDirectory = path.join(temporaryDirectory.path, "tmp");
const commandOptions = {
  command: path.join(temporaryDirectory.path, "package/dist/flotilla.js"),
  cwd: temporaryDirectory.path,
  env: { TMPDIR: sandboxDirectory },
};

/** Lists the sandbox's processes and files. Each process has `sandboxDirectory` in its arguments. */
function listSandboxResources() {
  const processes = execFileSync("ps", ["-A", "-ww", "-o", "args="], { encoding: "utf8" }).split("\n");
  return [...processes.filter((line) => line.includes(sandboxDirectory)), ...readdirSync(sandboxDirectory)];
}

beforeAll(async () => {
  mkdirSync(sandboxDirectory);
  execFileSync("npm", ["pack", "--ignore-scripts", "--silent", "--pack-destination", temporaryDirectory.path]);
  const tarball = readdirSync(temporaryDirectory.path).find((file) => file.endsWith(".tgz"));
  await extract({ file: path.join(temporaryDirectory.path, String(tarball)), cwd: temporaryDirectory.path });
});

afterAll(() => temporaryDirectory.remove());

it("runs the tour and the walk-through, notifies a webhook, and leaks no process or file", {
  timeout: 400_000,
}, async () => {
  const eventTypes: string[] = [];
  const receiver = createServer(async (request, response) => {
    eventTypes.push(((await json(request)) as { type: string }).type);
    response.end();
  });
  onTestFinished(() => receiver.close().closeAllConnections());
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  const webhookUrl = `http://127.0.0.1:${(receiver.address() as AddressInfo).port}/`;

  const sandbox = spawnFlotilla(["sandbox", "--webhook", webhookUrl], commandOptions);
  onTestFinished(async () => void (await sandbox.stop()));
  const getKubeconfig = () => /export KUBECONFIG=(.+)\n/.exec(sandbox.stdout)?.[1];
  await waitUntil(() => getKubeconfig() !== undefined || sandbox.child.exitCode !== null, { timeoutMs: 300_000 });
  expect(sandbox.output).toMatch(/simulated.*cut member1 off.*member2 4 ready.*member1 3 ready.*tour is complete/s);
  expect(sandbox.output).toMatch(/AwaitingApproval.*2 Complete.*member1 nginx:broken, member2 nginx:1.29.*RolledBack/s);

  await runPageCommands("docs/walkthrough.md", {
    packageDirectory: path.join(temporaryDirectory.path, "package"),
    kubeconfig: String(getKubeconfig()),
  });

  expect(await sandbox.stop("SIGINT"), sandbox.output).toBe(0);
  for (const type of ["eviction.started", "rollout.awaiting-approval", "rollout.completed", "rollout.failed"])
    expect(eventTypes).toContain(`dev.flotilla.${type}.v1`);
  await waitForAssertion(() => expect(listSandboxResources()).toEqual([]));
});

it("stops its servers on SIGINT, and exits with code 130", async () => {
  const sandbox = spawnFlotilla(["sandbox", "--exit"], commandOptions);
  await waitUntil(() => listSandboxResources().some((line) => line.includes("kube-apiserver")));

  expect(await sandbox.stop("SIGINT")).toBe(130);

  await waitForAssertion(() => expect(listSandboxResources()).toEqual([]));
});

it("stops when its parent npm process receives SIGTERM", async () => {
  // Otherwise npm writes its compile cache to TMPDIR.
  const env = { ...process.env, ...commandOptions.env, NODE_DISABLE_COMPILE_CACHE: "1" };
  const npmProcess = spawn("npm", ["start", "--ignore-scripts"], {
    cwd: path.join(temporaryDirectory.path, "package"),
    env,
    stdio: "ignore",
  });
  await waitUntil(() => listSandboxResources().some((line) => line.includes("kube-apiserver")));

  npmProcess.kill("SIGTERM");

  await waitForAssertion(() => expect(listSandboxResources()).toEqual([]));
});

it("rejects an invalid webhook URL before it starts anything", async () => {
  expect(await executeFlotilla(["sandbox", "--webhook", "not a URL"], commandOptions)).toEqual({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining("webhook"),
  });
});
