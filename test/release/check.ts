// Installs the committed tree as users do, from a tarball and from a git URL, and tests each installation.
// Run it with `npm run test:release -- [pack|git]`. It needs the npm registry.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { createTemporaryDirectory } from "../../infra/sandbox/processes/child-processes.ts";
import { resourceBindings } from "../../shared/api/binding.ts";
import { POLICY_ID_LABEL } from "../../shared/api/keys.ts";
import { readYaml } from "../../shared/yaml/read.ts";
import {
  buildBinding,
  buildCluster,
  createObject,
  executeFlotilla,
  pollUntil,
  spawnFlotilla,
  startPlane,
} from "../support/index.ts";

const directory = createTemporaryDirectory("flotilla-release-");
const repositoryDirectory = process.cwd();

function runCommand(cwd: string, command: string, ...args: string[]): string {
  return execFileSync(command, args, { cwd, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] }).trim();
}

const sources: Record<string, () => string> = {
  pack() {
    const cloneDirectory = path.join(directory.path, "clone");
    runCommand(repositoryDirectory, "git", "clone", "--quiet", repositoryDirectory, cloneDirectory);
    runCommand(cloneDirectory, process.execPath, "infra/deploy/build/ensure-built.mjs");
    return path.join(cloneDirectory, runCommand(cloneDirectory, "npm", "pack", "--silent"));
  },
  git: () => `git+${pathToFileURL(repositoryDirectory)}#${runCommand(repositoryDirectory, "git", "rev-parse", "HEAD")}`,
};

const buildCommandOptions = (cwd: string) => ({ cwd, command: path.join(cwd, "node_modules/.bin/flotilla") });

const checks: Record<string, (projectDirectory: string) => Promise<void>> = {
  async library(projectDirectory) {
    copyFileSync("test/release/consumer.mts", path.join(projectDirectory, "consumer.mts"));
    runCommand(
      projectDirectory,
      path.resolve("node_modules/.bin/tsc"),
      "--strict",
      "--module",
      "nodenext",
      "consumer.mts",
    );
    assert.deepEqual(JSON.parse(runCommand(projectDirectory, process.execPath, "consumer.mjs")), {
      clusters: [{ name: "b", replicas: 2 }],
      isTypeBad: true,
      isEventBad: true,
      unavailableCount: 2,
      isEmptyDetailValid: false,
    });
  },

  async plan(projectDirectory) {
    const files = ["clusters", "web"].flatMap((name) => ["-f", `node_modules/flotilla/docs/examples/${name}.yaml`]);
    const plan = runCommand(
      projectDirectory,
      "node_modules/.bin/flotilla",
      "plan",
      ...files,
      "--fail-cluster=member1",
      "-o",
      "json",
    );
    assert.deepEqual(JSON.parse(plan).workloads[0].after, { member2: 4, member3: 2 });
  },

  async lua(projectDirectory) {
    const exampleDirectory = "node_modules/flotilla/docs/examples/pool";
    const output = runCommand(
      projectDirectory,
      "node_modules/.bin/flotilla",
      "interpret",
      `--filename=${exampleDirectory}/customization.yaml`,
      "--operation=InterpretReplica",
      `--desired-file=${exampleDirectory}/pool.yaml`,
    );
    assert.deepEqual(readYaml(output), [6, { resourceRequest: { cpu: "250m" } }]);
  },

  async run(projectDirectory) {
    const { kube, kubeconfig, stop } = await startPlane();
    await createObject(kube, buildCluster("a"));
    const { metadata } = await createObject(
      kube,
      buildBinding("web", { metadata: { labels: { [POLICY_ID_LABEL]: "web" } } }),
    );
    const flotillaProcess = spawnFlotilla(
      ["run", "--kubeconfig", kubeconfig, "--only=schedule-binding"],
      buildCommandOptions(projectDirectory),
    );
    await pollUntil(async () => {
      assert.deepEqual((await kube.get(resourceBindings, metadata))?.spec.clusters, [{ name: "a", replicas: 2 }]);
      return true;
    });
    assert.equal(await flotillaProcess.stop(), 0, flotillaProcess.output);
    await stop();
  },

  async sandbox(projectDirectory) {
    const { code, stdout, stderr } = await executeFlotilla(
      ["sandbox", "--exit"],
      buildCommandOptions(projectDirectory),
    );
    assert.equal(code, 0, stdout + stderr);
  },
};

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(sources)) {
  const prepareSource = sources[name];
  assert(prepareSource, `unknown source "${name}": expected pack or git`);
  const projectDirectory = path.join(directory.path, name);
  mkdirSync(projectDirectory);
  writeFileSync(path.join(projectDirectory, "package.json"), "{}");
  runCommand(projectDirectory, "npm", "install", "--no-audit", "--no-fund", prepareSource());
  for (const [title, runCheck] of Object.entries(checks)) {
    await runCheck(projectDirectory);
    console.log(`✓ ${name}: ${title}`);
  }
}
