import { describe, expect, it } from "vitest";
import { renderExplanation } from "../../infra/cli/explain/render.ts";
import { DIVIDE_REPLICAS } from "../../shared/api/keys.ts";
import { defaultSettings } from "../../shared/api/settings.ts";
import { catchRuleError, RuleError } from "../../shared/domain/interpreters/operations.ts";
import { ApiError } from "../../shared/kube/transport/errors.ts";
import { readExplanation } from "../../shared/views/explain/read-explanation.ts";
import { parseExplainTarget } from "../../shared/views/explain/target.ts";
import { Inventory } from "../../shared/views/inventory.ts";
import { computePlan } from "../../shared/views/plan/compute-plan.ts";
import { readInputs } from "../../shared/views/plan/inputs.ts";
import { readReport } from "../../shared/views/status/read-report.ts";
import { PoolHarness } from "../functions/support/pool-harness.ts";
import {
  buildPatchFields,
  buildWebhookConfiguration,
  LOOPBACK_POLICY,
  startInterpreterWebhook,
} from "../support/interpreter-webhook.ts";
import { buildCluster, buildDeployment, buildPolicy } from "../support/objects.ts";
import { buildWeightedPlacement } from "../support/placements.ts";
import {
  buildCustomization,
  buildPool,
  buildPoolDefinition,
  buildPoolPolicy,
  HEALTH_SCRIPTS,
  pools,
  SCALE,
  SIZE_SCRIPTS,
} from "../support/pools.ts";
import { runOffline } from "./offline.ts";
import { silentReporter } from "./recording-plane.ts";

const placement = buildWeightedPlacement({ a: 2, b: 1 });
const FAILING_SCRIPTS = { ...SIZE_SCRIPTS, replicaResource: `function GetReplicas() error("no size") end` };

function readLiveInputs({ plane }: PoolHarness, files: object[] = [], options = {}) {
  return readInputs({
    kube: plane.kube,
    inventory: new Inventory(),
    manifests: structuredClone(files).map((value, index) => ({ file: "files.yaml", index, value })),
    settings: defaultSettings,
    namespace: "default",
    reporter: silentReporter,
    ...options,
  });
}

async function readPlanEntries(harness: PoolHarness, files: object[] = [], scenario = {}) {
  return (await computePlan(await readLiveInputs(harness, files), scenario, harness.now)).workloads;
}

async function explainPool(harness: PoolHarness) {
  const templateFilter = parseExplainTarget(["pool/main"]);
  const explanation = await readExplanation(templateFilter, await readLiveInputs(harness, [], { templateFilter }));
  return { ...explanation, text: renderExplanation(explanation, false) };
}

async function readIssueLines({ plane: { kube } }: PoolHarness): Promise<string[]> {
  const plane = { name: "main", kube, host: kube, settings: defaultSettings };
  const { attention } = await readReport(plane, undefined, silentReporter);
  return attention.flatMap(({ concern, object, message }) => (object ? `${concern} ${object.name}: ${message}` : []));
}

function forbidRequests({ plane }: PoolHarness, pathPattern: RegExp): void {
  plane.beforeRequest = ({ path }) => {
    if (pathPattern.test(path)) throw new ApiError(`GET ${path}`, 403);
  };
}

describe("plan on files", () => {
  const status = { apiEnablements: [{ groupVersion: pools.apiVersion, resources: [{ name: "pools", kind: "Pool" }] }] };
  const files = [
    ...["a", "b"].map((name) => buildCluster(name, { status })),
    buildPoolPolicy({ placement }),
    buildPool(),
  ];

  it.each([
    ["no rule", [], 0, { after: { a: 0, b: 0 }, reason: "" }],
    ["a CRD's scale", [buildPoolDefinition(SCALE)], 0, { after: { a: 4, b: 2 }, reason: "" }],
    ["scripts", [buildCustomization(SIZE_SCRIPTS)], 0, { after: { a: 4, b: 2 }, reason: "" }],
    [
      "no ReviseReplica rule",
      [buildCustomization({ replicaResource: SIZE_SCRIPTS.replicaResource })],
      0,
      { reason: expect.stringMatching(/^ReplicasNotDivided: .*no ReviseReplica rule/) },
    ],
    [
      "a failing script",
      [buildCustomization(FAILING_SCRIPTS)],
      1,
      { reason: expect.stringMatching(/^Uninterpreted: .*no size/) },
    ],
    [
      "a failing ReviseReplica script",
      [buildCustomization({ ...SIZE_SCRIPTS, replicaRevision: `function ReviseReplica() error("no size") end` })],
      1,
      { reason: expect.stringMatching(/^Uninterpreted: ReviseReplica .*no size/) },
    ],
    [
      "a webhook",
      [buildWebhookConfiguration("Pool", ["InterpretReplica"])],
      1,
      { after: {}, reason: expect.stringMatching(/^UnknownReplicas: interpreter webhook rules\/hook.example.com/) },
    ],
    [
      "a webhook for dependencies alone",
      [
        buildPoolDefinition(SCALE),
        buildWebhookConfiguration("Pool", ["InterpretDependency"]),
        buildPoolPolicy({ placement, propagateDeps: true }),
      ],
      0,
      { after: { a: 4, b: 2 }, reason: "" },
    ],
  ])("with %s", async (_name, ruleFiles, expectedCode, expectedEntry) => {
    const { code, stdout } = await runOffline(["plan", "-o", "json"], [...files, ...ruleFiles]);
    expect(JSON.parse(stdout).workloads).toMatchObject([expectedEntry]);
    expect(code).toBe(expectedCode);
  });

  it.each([
    [buildCustomization({ retension: "" }), 'did you mean "retention"?'],
    [buildWebhookConfiguration("Pool", ["*"], { rule: [] }), 'did you mean "rules"?'],
  ])("rejects a misspelt field in case %#", async (configuration, expectedMessage) => {
    const { code, stderr } = await runOffline(["plan"], [...files, configuration]);
    expect([code, stderr]).toEqual([2, expect.stringContaining(expectedMessage)]);
  });

  it("rejects a script that does not compile", async () => {
    const { code, stderr } = await runOffline(["plan"], [...files, buildCustomization({ retention: "function (" })]);
    expect([code, stderr]).toEqual([2, expect.stringContaining("(ResourceInterpreterCustomization pool): Retain:")]);
  });
});

describe("on a live control plane", () => {
  it("explain names the inferred rules and the cause of an Unhealthy member object", async () => {
    const harness = new PoolHarness({ scale: SCALE });
    await harness.propagatePool({ placement });
    const buildStatus = (fields: object) => ({ status: { conditions: [{ type: "Ready", ...fields }] } });
    await harness.patchMemberPool("a", buildStatus({ status: "True" }));
    await harness.patchMemberPool("b", buildStatus({ status: "False", reason: "NoQuota", message: "quota exceeded" }));
    const { rules, unhealthy, text } = await explainPool(harness);
    expect(rules).toEqual({ replicas: { type: "inferred" }, health: { type: "inferred" } });
    expect(unhealthy).toMatchObject([{ cluster: "b", health: "Unhealthy" }]);
    expect(text).toMatch(/Rules: +replicas: inferred from the CRD's scale subresource/);
    expect(text).toMatch(/Health: +b: Unhealthy: Ready is False: NoQuota: quota exceeded/);
  });

  it("explain and status show a failed rule once, and status shows the rules that cannot run", async () => {
    const harness = new PoolHarness({});
    await harness.setScripts({ ...SIZE_SCRIPTS, ...HEALTH_SCRIPTS });
    await harness.propagatePool({ placement });
    await harness.setScripts(FAILING_SCRIPTS);
    const { text, current } = await explainPool(harness);
    expect(current).toEqual({ a: 4, b: 2 });
    expect(text).toContain("health: ResourceInterpreterCustomization pool");
    expect(text.match(/no size/g)).toHaveLength(1);

    harness.plane.create(buildCustomization({ retention: "function (", ...HEALTH_SCRIPTS }, pools, "second"));
    harness.plane.create(buildWebhookConfiguration("Other", ["*"], { clientConfig: {} }));
    expect(await readIssueLines(harness)).toEqual(
      expect.arrayContaining([
        expect.stringMatching(/^Invalid main: InterpretReplica of .* no size/),
        expect.stringMatching(/^Invalid second: Retain: /),
        "Invalid rules: webhook hook.example.com: clientConfig must have exactly one of url and service",
        "Ineffective second: InterpretHealth: ResourceInterpreterCustomization pool comes first",
      ]),
    );
  });

  it.each([
    [SCALE, {}, undefined, "its template sets no replica count", true],
    [SCALE, { size: 6 }, { [DIVIDE_REPLICAS]: "false" }, `the annotation ${DIVIDE_REPLICAS}=false`, false],
    [undefined, { size: 6 }, undefined, "no rule reads a single replica count", false],
  ])("explain says why a workload stays whole, in case %#", async (scale, spec, annotations, cause, isIssue) => {
    const harness = new PoolHarness({ scale });
    await harness.propagatePool({ placement }, spec, annotations);
    expect((await explainPool(harness)).text).toMatch(new RegExp(`Not divided: .*${cause}`));
    expect((await readIssueLines(harness)).some((line) => line.includes(cause))).toBe(isIssue);
  });

  it("plan calls no webhook, and uses the stored replicas of a template that is unchanged", async () => {
    using server = await startInterpreterWebhook(({ object, replicas }) =>
      replicas
        ? buildPatchFields([{ op: "add", path: "/spec/size", value: replicas }])
        : { replicas: object.spec.size },
    );
    const harness = new PoolHarness({ addressPolicy: LOOPBACK_POLICY });
    const { clientConfig } = server;
    harness.plane.create(buildWebhookConfiguration("Pool", ["InterpretReplica", "ReviseReplica"], { clientConfig }));
    await harness.propagatePool({ placement });
    server.requests.length = 0;
    expect(await readPlanEntries(harness, [buildPool()], { failCluster: ["a"] })).toMatchObject([
      { after: { b: 6 }, placed: true },
    ]);
    expect(await readPlanEntries(harness, [buildPool({ size: 9 })])).toMatchObject([
      { after: { a: 4, b: 2 }, placed: false, reason: { code: "UnknownReplicas" } },
    ]);
    expect(server.requests).toEqual([]);
  });

  it.each([
    ["customizations", /resourceinterpreter/, SIZE_SCRIPTS, { type: "unknown" }],
    ["CRDs", /customresourcedefinitions/, undefined, { type: "inferred" }],
  ])("a user who may not read %s gets the stored replicas, and no guess", async (_name, pattern, scripts, health) => {
    // With scripts, the CRD's path gives another count.
    const harness = new PoolHarness({ scale: scripts ? { specReplicasPath: ".spec.other" } : SCALE });
    if (scripts) await harness.setScripts(scripts);
    await harness.propagatePool({ placement }, { size: 6, other: 3 });
    forbidRequests(harness, pattern);
    expect(await explainPool(harness)).toMatchObject({
      rules: { replicas: { type: "unknown" }, health },
      settled: { a: 4, b: 2 },
      waitsFor: [],
    });
    const { interpreter } = (await readLiveInputs(harness)).liveRules;
    const dependencies = catchRuleError(() => interpreter.getDependencies(buildPool()));
    expect(dependencies).toEqual(scripts ? expect.any(RuleError) : []);
    const webFiles = [buildDeployment("web", { spec: { replicas: 3 } }), buildPolicy("web", { spec: { placement } })];
    expect(await readPlanEntries(harness, [buildPool({ size: 9, other: 3 }), ...webFiles])).toMatchObject([
      { name: "web", after: { a: 2, b: 1 }, placed: true },
      { name: "main", placed: false, reason: { code: "UnknownReplicas" } },
    ]);
  });
});
