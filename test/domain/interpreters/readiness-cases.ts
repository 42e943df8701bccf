/** Generated templates with their members' objects, and the aggregation of those into the template's status. */

import * as fc from "fast-check";
import { listMemberReports } from "../../../functions/aggregate-status/member-reports.ts";
import { AUTOSCALER_LABEL, TEMPLATE_GENERATION } from "../../../shared/api/manifest-keys.ts";
import { assignedReplicasRecord } from "../../../shared/domain/bindings/works.ts";
import { buildWorkload } from "../../../shared/domain/eviction/replacement.ts";
import { builtInInterpreter } from "../../../shared/domain/interpreters/built-in-interpreter.ts";
import { computeWorkStatus } from "../../../shared/domain/members/work-status.ts";
import { buildBinding, buildCluster, buildWork } from "../../support/objects.ts";

const DIVIDED = { replicaScheduling: { replicaSchedulingType: "Divided", replicaDivisionPreference: "Weighted" } };
const MEMBER_GENERATION = 7;

export interface MemberCase {
  /** The replicas that the binding assigns. */
  assignedReplicas?: number;
  /** The replicas that the Work was rendered for, if they are not `assignedReplicas`. */
  renderedReplicas?: number;
  /** The fields of `spec` that an override sets. */
  overrides?: object;
  autoscaledReplicas?: number;
  /** The template generation of the member object. By default, the template's own. */
  templateGeneration?: number;
  /** Undefined for a target that has no Work. */
  status?: object;
  isLeaving?: boolean;
  isUnreachable?: boolean;
  isRejected?: boolean;
  isMissing?: boolean;
}

export function buildMemberObject(template, member: MemberCase) {
  const { assignedReplicas, renderedReplicas = assignedReplicas, overrides, autoscaledReplicas, status } = member;
  const annotations = { [TEMPLATE_GENERATION]: String(member.templateGeneration ?? template.metadata.generation) };
  const spec = {
    ...template.spec,
    ...(renderedReplicas !== undefined && { replicas: renderedReplicas }),
    ...overrides,
  };
  return {
    ...template,
    metadata: { ...template.metadata, generation: MEMBER_GENERATION, annotations },
    spec: autoscaledReplicas === undefined ? spec : { ...spec, replicas: autoscaledReplicas },
    status,
  };
}

function buildReportedWork(template, member: MemberCase, clusterName: string) {
  const live = buildMemberObject(template, member);
  const manifest = buildMemberObject(template, { ...member, autoscaledReplicas: undefined, status: undefined });
  const labels = member.autoscaledReplicas === undefined ? {} : { [AUTOSCALER_LABEL]: "digest" };
  const replicas = member.renderedReplicas ?? member.assignedReplicas;
  const renderedWork = assignedReplicasRecord.write(
    buildWork(clusterName, manifest, { metadata: { uid: clusterName, generation: 1, labels } }),
    replicas === undefined ? undefined : { replicas, of: replicas },
  );
  const reportedWork = {
    ...renderedWork,
    status: computeWorkStatus(builtInInterpreter, renderedWork, [{ manifest, live, isSynced: true }], 0),
  };
  if (member.isMissing) {
    return {
      ...reportedWork,
      status: computeWorkStatus(builtInInterpreter, reportedWork, [{ manifest, live: undefined, isSynced: false }], 0),
    };
  }
  const conditions = [{ type: "Applied", status: "False" }];
  return member.isRejected ? { ...reportedWork, status: { ...reportedWork.status, conditions } } : reportedWork;
}

/** The template with the status that the functions would write for these members. */
export function aggregateMembers(template, members: MemberCase[], isDivided = false) {
  const namedMembers = members.map((member, index) => ({ ...member, name: `member${index + 1}` }));
  const { apiVersion, kind } = template;
  const spec = {
    resource: { apiVersion, kind },
    replicas: template.spec?.replicas,
    replicaRequirements: {},
    placement: isDivided ? DIVIDED : {},
    clusters: namedMembers.flatMap(({ name, assignedReplicas, isLeaving }) =>
      isLeaving ? [] : { name, replicas: assignedReplicas },
    ),
  };
  const works = namedMembers.flatMap((member) =>
    member.status ? buildReportedWork(template, member, member.name) : [],
  );
  const findCluster = (name: string) =>
    buildCluster(
      name,
      namedMembers.find((member) => member.name === name)?.isUnreachable ? { status: { conditions: [] } } : {},
    );
  const reports = listMemberReports(
    buildWorkload(builtInInterpreter, buildBinding("web", { spec }), works, findCluster),
    [],
    [],
  );
  return { ...template, status: builtInInterpreter.aggregateStatus(template, reports, 0) ?? template.status };
}

/** Mostly `typicalValue`, so that cases in which every target is ready are frequent. */
const preferValue = <T>(typicalValue: T, other: fc.Arbitrary<T>): fc.Arbitrary<T> =>
  fc.oneof({ weight: 7, arbitrary: fc.constant(typicalValue) }, { weight: 1, arbitrary: other });

/** Counts that the API server accepts: none above `replicas`, and no more available than ready. */
function generateCounts(desired: number) {
  const generateCount = (max: number) => preferValue(max, fc.nat(max));
  return preferValue(desired, fc.nat(desired + 3)).chain((replicas) =>
    fc
      .tuple(...Array.from({ length: 4 }, () => generateCount(replicas)))
      .map(([updated, current, ready, available]) => ({
        replicas,
        updated,
        current,
        ready,
        available: Math.min(ready, available),
      })),
  );
}

function generateCondition(typicalValue: string, ...others: string[]) {
  return preferValue(typicalValue, fc.constantFrom(...others)).map((text) => {
    const [type, status, reason] = text.split(/[=/]/);
    return text ? [{ type, status, reason }] : [];
  });
}

const generateConditions = (...conditions: fc.Arbitrary<object[]>[]) =>
  fc.tuple(...conditions).map((conditionLists) => conditionLists.flat());

const pickReplicas = ({ replicas, ready, available }) => ({
  replicas,
  readyReplicas: ready,
  availableReplicas: available,
});

const STATUS_GENERATORS = {
  Deployment: (counts) =>
    generateConditions(
      generateCondition("Available=True/MinimumReplicasAvailable", "Available=False/MinimumReplicasUnavailable", ""),
      generateCondition(
        "Progressing=True/NewReplicaSetAvailable",
        "Progressing=True/ReplicaSetUpdated",
        "Progressing=False/ProgressDeadlineExceeded",
        "",
      ),
    ).map((conditions) => ({ ...pickReplicas(counts), updatedReplicas: counts.updated, conditions })),
  StatefulSet: (counts) =>
    preferValue("r2", fc.constant("r1")).map((currentRevision) => ({
      ...pickReplicas(counts),
      updatedReplicas: counts.updated,
      currentReplicas: counts.current,
      currentRevision,
      updateRevision: "r2",
    })),
  ReplicaSet: (counts) =>
    generateCondition("", "ReplicaFailure=True/FailedCreate").map((conditions) => ({
      ...pickReplicas(counts),
      fullyLabeledReplicas: counts.current,
      conditions,
    })),
  DaemonSet: (counts, desired: number) =>
    fc.constant({
      desiredNumberScheduled: desired,
      currentNumberScheduled: counts.current,
      updatedNumberScheduled: counts.updated,
      numberReady: counts.ready,
      numberAvailable: counts.available,
    }),
  PodDisruptionBudget: () => fc.constant({}),
  PersistentVolumeClaim: () => preferValue("Bound", fc.constantFrom("Pending", "Lost")).map((phase) => ({ phase })),
  Widget: () =>
    generateConditions(
      generateCondition("Ready=True/Available", "Ready=False/Unavailable", "Ready=Unknown/Starting"),
      generateCondition("", "Reconciling=True/Progressing", "Reconciling=False/Idle"),
      generateCondition("", "Stalled=True/InvalidSpec", "Stalled=False/Valid"),
    ).map((conditions) => ({ conditions })),
};

export const KINDS = Object.keys(STATUS_GENERATORS);
const API_VERSIONS = { PodDisruptionBudget: "policy/v1", PersistentVolumeClaim: "v1", Widget: "example.com/v1" };
const SCALED_KINDS = ["Deployment", "StatefulSet", "ReplicaSet"];

const rollingUpdates = fc.option(fc.nat(4), { freq: 3 }).map((partition) => ({
  type: "RollingUpdate",
  ...(partition !== null && { rollingUpdate: { partition } }),
}));

function generateMember(template, assignedReplicas: number): fc.Arbitrary<MemberCase> {
  const { kind, metadata, spec } = template;
  const isScaled = SCALED_KINDS.includes(kind);
  const generateOptional = <T>(isPossible: boolean, arbitrary: fc.Arbitrary<T>) =>
    isPossible ? preferValue<T | undefined>(undefined, arbitrary) : fc.constant(undefined);
  const hasGeneration = kind !== "PersistentVolumeClaim";
  return fc
    .record({
      replicas: generateOptional(isScaled, fc.nat(6)),
      updateStrategy: generateOptional(spec.updateStrategy?.type === "RollingUpdate", rollingUpdates),
      autoscaledReplicas: generateOptional(isScaled, fc.integer({ min: 1, max: 8 })),
      delay: generateOptional(true, fc.constantFrom("noWork", ...(hasGeneration ? ["manifest", "controller"] : []))),
    })
    .chain(({ autoscaledReplicas, delay, ...fields }) => {
      const overrides = Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));
      const desired = autoscaledReplicas ?? fields.replicas ?? assignedReplicas;
      const observedGeneration = MEMBER_GENERATION - Number(delay === "controller");
      return generateCounts(desired)
        .chain((counts) => STATUS_GENERATORS[kind](counts, desired))
        .map((status: object) => ({
          assignedReplicas: isScaled ? assignedReplicas : undefined,
          overrides,
          autoscaledReplicas,
          templateGeneration: metadata.generation - Number(delay === "manifest"),
          status: delay === "noWork" ? undefined : { ...status, ...(hasGeneration && { observedGeneration }) },
        }));
    });
}

/** A template of `kind` on one to three targets, and sometimes on a cluster that it is leaving. */
export function generateCase(kind: string) {
  const isScaled = SCALED_KINDS.includes(kind);
  return fc
    .record({
      generation: fc.integer({ min: 1, max: 3 }),
      assignments: fc.array(fc.nat(4), { minLength: 1, maxLength: 3 }),
      isDivided: isScaled ? fc.boolean() : fc.constant(false),
      updateStrategy: fc.oneof({ weight: 7, arbitrary: rollingUpdates }, fc.constant({ type: "OnDelete" })),
    })
    .chain(({ generation, assignments, isDivided, updateStrategy }) => {
      const replicas = isDivided ? assignments.reduce((sum, count) => sum + count) : assignments[0];
      const template = {
        apiVersion: API_VERSIONS[kind] ?? "apps/v1",
        kind,
        metadata: { namespace: "default", name: "web", generation },
        spec: { ...(isScaled && { replicas }), ...(kind === "StatefulSet" && { updateStrategy }) },
        // Without this schema default, kstatus treats a custom object as ready until its first status, on any cluster.
        status: kind === "Widget" ? { observedGeneration: -1 } : undefined,
      };
      return fc.record({
        template: fc.constant(template),
        isDivided: fc.constant(isDivided),
        targets: fc.tuple(...assignments.map((count) => generateMember(template, isDivided ? count : replicas))),
        previousTargets: fc.option(fc.tuple(generateMember(template, replicas)), { freq: 2 }),
        leaving: fc.array(
          generateMember(template, 2).map((member) => ({ ...member, isLeaving: true })),
          { maxLength: 1 },
        ),
      });
    });
}
