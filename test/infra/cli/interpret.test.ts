import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { afterAll, describe, expect, it, vi } from "vitest";
import { createTemporaryDirectory } from "../../../infra/sandbox/processes/child-processes.ts";
import { readYaml } from "../../../shared/yaml/read.ts";
import { runCommandInProcess } from "../../support/in-process-command.ts";
import { buildDeployment } from "../../support/objects.ts";
import { buildCustomization } from "../../support/pools.ts";

const RULES = "-f docs/examples/pool/customization.yaml";
const POOL_FILE = "docs/examples/pool/pool.yaml";
const [pool] = readYaml(readFileSync(POOL_FILE, "utf8"));

const directory = createTemporaryDirectory("flotilla-interpret-");
afterAll(() => directory.remove());

const runInterpret = (args: string, input?: string) => runCommandInProcess(["interpret", ...args.split(" ")], input);
const formatRules = (scripts) => JSON.stringify(buildCustomization(scripts));

describe("--operation", () => {
  it.each([
    ["interpretreplica --observed-file", "# [2/2] requires:", [6, { resourceRequest: { cpu: "250m" } }]],
    ["ReviseReplica --desired-replica 2 --desired-file", "# [1/1] revised:", [{ spec: { size: 2 } }]],
    ["INTERPRETHEALTH --observed-file", "# [1/1] healthy:", [false]],
    ["InterpretDependency --desired-file", "# [1/1] dependencies:", [[{ kind: "Secret", name: "login" }]]],
    ["AggregateStatus --status-file - --observed-file", "# [1/1] aggregatedStatus:", [{ status: { ready: 3 } }]],
  ])("prints %s", async (args, heading, expected) => {
    const statusItems = "{clusterName: a, status: {ready: 1}}\n---\n{clusterName: b, status: {ready: 2}}";
    const { code, stdout, stderr } = await runInterpret(`${RULES} --operation ${args} ${POOL_FILE}`, statusItems);
    expect([code, stderr]).toEqual([0, ""]);
    expect(stdout).toContain(`---\n${heading}\n`);
    expect(readYaml(stdout)).toMatchObject(expected);
  });

  it("names the rule that answers for a kind with no script, and prints an integer above 2^53 whole", async () => {
    const input = "{apiVersion: apps/v1, kind: Deployment, spec: {replicas: 1, id: 9007199254740993}}";
    const { stdout, stderr } = await runInterpret(
      "--operation ReviseReplica --desired-replica 4 --desired-file -",
      input,
    );
    expect(stdout).toContain("  replicas: 4\n  id: 9007199254740993\n");
    expect(stderr).toContain("the built-in rule");
  });

  it("sorts the keys of a script's result", async () => {
    const { stdout } = await runInterpret(`${RULES} --operation ReviseReplica --desired-file ${POOL_FILE}`);
    expect(Object.keys(readYaml(stdout)[0])).toEqual(["apiVersion", "kind", "metadata", "spec", "status"]);
  });

  it("uses the last customization of a name", async () => {
    const input = formatRules({ healthInterpretation: "function InterpretHealth() return true end" });
    const { stdout } = await runInterpret(
      `${RULES} -f - --operation InterpretHealth --observed-file ${POOL_FILE}`,
      input,
    );
    expect(readYaml(stdout)).toEqual([true]);
  });

  it("infers replicas from the scale subresource of a CRD", async () => {
    const args = `-f docs/examples/pool/definition.yaml --operation InterpretReplica --desired-file ${POOL_FILE}`;
    const { stdout, stderr } = await runInterpret(args);
    expect(readYaml(stdout)).toEqual([6, null]);
    expect(stderr).toContain("the inferred rule");
  });

  it("exits with 1 if the script fails", async () => {
    const input = formatRules({ retention: "function Retain(desired, observed) error(observed.kind) end" });
    const files = `--desired-file ${POOL_FILE} --observed-file ${POOL_FILE}`;
    expect(await runInterpret(`-f - --operation retain ${files}`, input)).toEqual({
      code: 1,
      stdout: "",
      stderr: "flotilla: Retain of ResourceInterpreterCustomization pool failed: script:1: Pool\n",
    });
  });
});

it.each([
  [RULES, "", "expected one of --operation"],
  [`${RULES} --operation InterpretReplicas`, "", 'did you mean "InterpretReplica"?'],
  [`${RULES} --operation Retain --desired-file ${POOL_FILE}`, "", "requires both"],
  [
    `${RULES} --operation InterpretHealth --observed-file -`,
    "{apiVersion: example.com/v2, kind: Pool}",
    "target example.com/v1 Pool",
  ],
  [`${RULES} --operation InterpretHealth --observed-file -`, "a: 1\n---\nb: 1", "expected 1 object, found 2"],
  [`${RULES} --operation AggregateStatus --observed-file ${POOL_FILE} --status-file -`, "ready: 1", '"ready"'],
  ["-f - --operation InterpretHealth --observed-file -", "", "only one file can be -"],
  ["-f - --check", formatRules({ retension: "" }), 'did you mean "retention"?'],
  [`-f ${POOL_FILE} --operation InterpretHealth --observed-file ${POOL_FILE}`, "", "or CustomResourceDefinition"],
  [`${RULES} -f - --check`, "{apiVersion: v1, spec: {}}", "standard input, document 1: kind: "],
  [`-f ${POOL_FILE} --check`, "", "no ResourceInterpreterCustomization"],
  ["-f docs/examples/pool --edit", "", "--edit requires a file"],
])("rejects %s with the input %j", async (args, input, message) => {
  expect(await runInterpret(args, input)).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
});

it("--check prints the state of each operation, and exits with 1 on an error", async () => {
  const input = formatRules({ retention: "function Retain() end", healthInterpretation: "function" });
  const { code, stdout } = await runInterpret("-f - --check", input);
  expect(code).toBe(1);
  expect(stdout).toMatch(/Retain: +PASS\n +InterpretReplica: +UNSET\n.*InterpretHealth: +ERROR: script:1: /s);
});

it("--batch answers every line, also after an error", async () => {
  const customization = buildCustomization({
    statusReflection: "function ReflectStatus(object) print('noise') return object.status end",
  });
  const requests = [
    { customization, operation: "InterpretStatus", object: { ...pool, status: { text: "a\u2028b" } } },
    { customization, operation: "InterpretStatus", object: { ...pool, status: undefined } },
    { customization, operation: "InterpretReplica", object: pool },
    { operation: "InterpretReplica", object: buildDeployment("web", { spec: { replicas: 3 } }) },
    { operation: "Retain", object: pool },
  ];
  const { code, stdout } = await runInterpret(
    "--batch",
    ["{", "", ...requests.map((request) => JSON.stringify(request))].join("\r\n"),
  );
  expect(code).toBe(0);
  expect(
    stdout
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toMatchObject([
    { error: expect.stringContaining("JSON") },
    { result: { text: "a\u2028b" } },
    { error: expect.stringContaining("invalid result") },
    { result: { replicas: 0 } },
    { result: { replicas: 3 } },
    { error: "observed: is required for Retain" },
  ]);
});

describe("--edit", () => {
  const file = path.join(directory.path, "rules.yaml");
  const scripts = {
    retention: "function Retain() end",
    healthInterpretation: "function InterpretHealth() return true end",
  };
  function editWithSed(expression: string) {
    writeFileSync(file, formatRules(scripts));
    vi.stubEnv("KUBE_EDITOR", `sed -i.old '${expression}'`).stubEnv("TMPDIR", directory.path);
    return runInterpret(`-f ${file} --edit --show-doc`);
  }

  it("saves a changed script, and removes an emptied one", async () => {
    expect((await editWithSed("s/true/false/; /^function Retain/d")).code).toBe(0);
    const expected = buildCustomization({ healthInterpretation: "function InterpretHealth() return false end\n" });
    expect(readYaml(readFileSync(file, "utf8"))).toEqual([expected]);
  });

  it("keeps the file, and says where the edits are, if a script does not load", async () => {
    const { code, stderr } = await editWithSed("s/true end/true/");
    expect(code).toBe(1);
    expect(readFileSync(file, "utf8")).toBe(formatRules(scripts));
    expect(readFileSync(/\S+\.lua/.exec(stderr)[0], "utf8")).toContain("return true\n");
  });
});
