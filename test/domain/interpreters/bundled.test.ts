import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { getGroup } from "../../../shared/api/meta.ts";
import { builtInInterpreter as interpreter } from "../../../shared/domain/interpreters/built-in-interpreter.ts";
import { BUNDLED_KINDS } from "../../../shared/domain/interpreters/projects/index.ts";
import { BUNDLED_CASES, buildConditions } from "./bundled-cases.ts";
import { buildTypedObject, summarizeHealth } from "./health-summary.ts";

const ROLLOUT = "argoproj.io/v1alpha1 Rollout";
const WORKFLOW = "argoproj.io/v1alpha1 Workflow";
const CLONE_SET = "apps.kruise.io/v1alpha1 CloneSet";
const FLINK = "flink.apache.org/v1beta1 FlinkDeployment";
const SPARK = "sparkoperator.k8s.io/v1beta2 SparkApplication";
const PYTORCH = "kubeflow.org/v1 PyTorchJob";

const buildPodTemplate = (cpu) => ({ spec: { containers: [{ resources: { requests: { cpu } } }] } });

test("every bundled kind has cases", () => {
  const testedKinds = Object.keys(BUNDLED_CASES).map((type) => `${getGroup(type)} ${type.split(" ")[1]}`);
  expect(testedKinds).toEqual(BUNDLED_KINDS.map(({ group, kind }) => `${group} ${kind}`));
});

describe.each(Object.entries(BUNDLED_CASES))("%s", (type, { specs = [], statuses }) => {
  test("has the expected replicas, dependencies and health", () => {
    const results = specs.map(([spec]) => {
      const template = buildTypedObject(type, spec);
      const dependencies = interpreter.getDependencies(template).map(({ kind, name }) => `${kind}/${name}`);
      return [spec, interpreter.getReplicas(template)?.replicas, dependencies];
    });
    expect(results).toEqual(specs);
    const summaries = statuses.map(([status, , spec]) =>
      summarizeHealth(interpreter, buildTypedObject(type, spec, status)),
    );
    expect(summaries).toEqual(statuses.map(([, expected]) => expected));
  });

  test("is unchanged by its own replica count, and by container overriders", () => {
    for (const [spec, replicas = 1] of specs) {
      const template = buildTypedObject(type, spec);
      expect(interpreter.reviseReplicas(template, replicas)).toEqual(template);
    }
    expect(interpreter.canOverrideContainers(buildTypedObject(type))).toBe(false);
  });
});

describe("replicas", () => {
  test.each([
    [ROLLOUT, { replicas: 6 }, { replicas: 2 }],
    [CLONE_SET, {}, { replicas: 2 }],
    [WORKFLOW, { parallelism: 6 }, { parallelism: 2 }],
  ])("of %s with the spec %j are revised to %j", (type, spec, expected) => {
    expect(interpreter.reviseReplicas(buildTypedObject(type, spec), 2).spec).toEqual(expected);
  });

  const buildRayService = (counts: number[]) =>
    buildTypedObject("ray.io/v1 RayService", {
      rayClusterConfig: { headGroupSpec: {}, workerGroupSpecs: counts.map((replicas) => ({ replicas })) },
    });
  const reviseWorkerCounts = (counts: number[], replicas: number): number[] =>
    interpreter
      .reviseReplicas(buildRayService(counts), replicas)
      .spec.rayClusterConfig.workerGroupSpecs.map((group) => group.replicas);

  test.each([
    [[2, 6], 5, [1, 3]],
    [[1, 1, 1], 5, [1, 1, 2]],
    [[0, 0], 5, [2, 2]],
    [[1, 1, 1, 1], 3, [1, 1, 0, 0]],
    [[4], 0, [0]],
  ])("of a RayService with the worker groups %j, revised to %i, are %j", (counts, replicas, expected) => {
    expect(reviseWorkerCounts(counts, replicas)).toEqual(expected);
  });

  test("of a revised RayService have the requested sum, and none is negative", async () => {
    const property = fc.property(
      fc.array(fc.nat(9), { minLength: 1 }),
      fc.integer({ min: 1, max: 40 }),
      (counts, total) => {
        const revisedCounts = reviseWorkerCounts(counts, total);
        expect(revisedCounts.reduce((sum, count) => sum + count, 1)).toBe(total);
        expect(Math.min(...revisedCounts)).toBeGreaterThanOrEqual(0);
      },
    );
    await fc.assert(property, { seed: 19, numRuns: 50 });
  });

  test.each([FLINK, PYTORCH])("of %s are not revised through a scale subresource that covers one role", (type) => {
    const getScalePaths = () => ({ specReplicasPath: ["spec", "taskManager", "replicas"] });
    const scalable = interpreter.withCustomRules({ getScalePaths });
    const template = buildTypedObject(type, { taskManager: { replicas: 4 } });
    expect(scalable.reviseReplicas(template, 2)).toBe(template);
    expect(scalable.getRuleOrigin(template, "ReviseReplica")).toBeUndefined();
  });

  test.each([
    [CLONE_SET, { template: buildPodTemplate("250m") }, { resourceRequest: { cpu: "250m" } }],
    [
      FLINK,
      { jobManager: { resource: { cpu: 1 } }, taskManager: { resource: { cpu: 0.5, memory: "2048m" } } },
      { resourceRequest: { cpu: "500m", memory: "2Gi" } },
    ],
    [CLONE_SET, { template: buildPodTemplate("many") }, undefined],
    [CLONE_SET, { template: { spec: { containers: "none" } } }, undefined],
    [CLONE_SET, { template: { spec: { nodeSelector: { zone: 1 } } } }, undefined],
  ])("of %s with the spec %j require %j", (type, spec, expected) => {
    expect(interpreter.getReplicas(buildTypedObject(type, spec)).replicaRequirements).toEqual(expected);
  });
});

test("a malformed pod template hides no dependency of another", () => {
  const tasks = [{ volumes: [null] }, { serviceAccountName: "run" }].map((spec) => ({ template: { spec } }));
  const template = buildTypedObject("batch.volcano.sh/v1alpha1 Job", { tasks });
  expect(interpreter.getDependencies(template)).toMatchObject([{ kind: "ServiceAccount", name: "run" }]);
});

test.each([
  [FLINK, { taskManager: { replicas: 3 } }, ["jobmanager 1", "taskmanager 3"]],
  [
    SPARK,
    { driver: { coreRequest: "200m", cores: 1 }, executor: { instances: 4, cores: 2 } },
    ["driver 1 200m", "executor 4 2"],
  ],
  [
    PYTORCH,
    { pytorchReplicaSpecs: { Master: {}, Worker: { replicas: 2, template: buildPodTemplate("3") } } },
    ["master 1", "worker 2 3"],
  ],
  ["batch.volcano.sh/v1alpha1 Job", { tasks: [{ name: "ps", minAvailable: 2 }, { name: "eval" }] }, ["ps 2", "eval 1"]],
  [
    "ray.io/v1 RayCluster",
    { headGroupSpec: {}, workerGroupSpecs: [{ groupName: "gpu", replicas: 2 }] },
    ["head 1", "gpu 2"],
  ],
  ["ray.io/v1 RayJob", { clusterSelector: {} }, []],
])("%s with the spec %j has the components %j", (type, spec, expected) => {
  const components = interpreter.getComponents(buildTypedObject(type, spec));
  expect(
    components.map(({ name, replicas, replicaRequirements }) =>
      `${name} ${replicas} ${replicaRequirements?.resourceRequest.cpu ?? ""}`.trim(),
    ),
  ).toEqual(expected);
});

test.each([
  ["another manager has set it", { suspend: false }, ["flux"], true],
  ["another manager has also set it", { suspend: false }, ["flotilla", "flux"], true],
  ["only Flotilla has set it", { suspend: false }, ["flotilla"], false],
  ["only Karmada has set it", { suspend: false }, ["karmada-controller-manager"], false],
  ["the manifest omits it, so that an apply leaves it alone", {}, ["flux"], undefined],
])("a member's suspend: true, if %s", (_, spec, managers, expected) => {
  const type = "helm.toolkit.fluxcd.io/v2 HelmRelease";
  const live = buildTypedObject(type, { suspend: true });
  live.metadata.managedFields = managers.map((manager) => ({ manager, fieldsV1: { "f:spec": { "f:suspend": {} } } }));
  expect(interpreter.retainFields(buildTypedObject(type, spec), live).spec.suspend).toBe(expected);
});

describe("a template's status", () => {
  function aggregateStatuses(type, statuses, { templateStatus = undefined, unreachableIndex = -1 } = {}) {
    const members = statuses.map((memberStatus, index) => {
      const live = buildTypedObject(type, {}, memberStatus);
      const [status, isUnreachable] = [interpreter.reflectStatus(live), index === unreachableIndex];
      const reported = isUnreachable ? interpreter.removeReadiness(live, status) : status;
      return { clusterName: `c${index}`, status: reported, isUnreachable, appliedGeneration: 2 };
    });
    return interpreter.aggregateStatus(buildTypedObject(type, {}, templateStatus), members, 0);
  }
  const buildRolloutStatus = (phase, availableReplicas) => ({
    observedGeneration: "2",
    phase,
    replicas: 3,
    availableReplicas,
  });

  test("has the sums, and the other fields of the least healthy target", () => {
    const statuses = [
      buildRolloutStatus("Progressing", 3),
      buildRolloutStatus("Degraded", 1),
      buildRolloutStatus("Paused", 2),
    ];
    expect(aggregateStatuses(ROLLOUT, statuses)).toEqual({
      observedGeneration: "2",
      phase: "Degraded",
      replicas: 9,
      availableReplicas: 6,
    });
  });

  test("does not count an unreachable target's replicas as available", () => {
    const status = buildRolloutStatus("Healthy", 3);
    expect(aggregateStatuses(ROLLOUT, [status, status], { unreachableIndex: 0 })).toMatchObject({
      replicas: 6,
      availableReplicas: 3,
    });
    expect(
      aggregateStatuses(ROLLOUT, [status], { templateStatus: status, unreachableIndex: 0 }).availableReplicas,
    ).toBe(0);
  });

  test("is current and counts no replica once the template is scaled to zero", () => {
    const template = buildTypedObject(
      ROLLOUT,
      { replicas: 0 },
      { ...buildRolloutStatus("Healthy", 3), observedGeneration: "1" },
    );
    expect(interpreter.aggregateStatus(template, [], 0)).toEqual({ ...buildRolloutStatus("Healthy", 0), replicas: 0 });
  });

  test("has a Rollout's generation as a string before any target reports", () => {
    expect(aggregateStatuses(ROLLOUT, [])).toEqual({ observedGeneration: "1" });
  });

  test.each([
    [["COMPLETED", "RUNNING"], "RUNNING"],
    [["COMPLETED", "SUBMITTED", "RUNNING"], "SUBMITTED"],
    [["", "FAILED", "COMPLETED"], "FAILED"],
  ])("of a job with the states %j is %s", (states, expected) => {
    const statuses = states.map((state) => ({ applicationState: { state } }));
    expect(aggregateStatuses(SPARK, statuses).applicationState.state).toBe(expected);
  });

  test("sums each role's counts, and drops a role that no target reports", () => {
    const statuses = [{ Worker: { active: 2 } }, { Worker: { active: 1, failed: 1 }, Master: { active: 1 } }].map(
      (replicaStatuses) => ({ replicaStatuses, ...buildConditions({ Running: "True" }) }),
    );
    const templateStatus = { replicaStatuses: { Evaluator: { active: 1 } } };
    expect(aggregateStatuses(PYTORCH, statuses, { templateStatus }).replicaStatuses).toEqual({
      Master: { active: 1 },
      Worker: { active: 3, failed: 1 },
    });
  });
});
