import * as z from "zod";
import { type BusEvent, refSchema } from "../api/messages/change.ts";

export const OUTCOME_SOURCE = "flotilla.outcomes";
/** Fields and types may be added within a version. Any other change requires a new version. */
export const OUTCOME_VERSION = 1;

export const commonSchema = z.object({
  version: z.literal(OUTCOME_VERSION),
  id: z.string().describe("The same for every announcement of one occurrence. De-duplicate on it."),
  controlPlane: z.string(),
  subject: refSchema.describe(
    "The workload's template, or the Cluster, the EtcdPlacement, the brake's Lease or the control plane.",
  ),
  since: z.iso.datetime({ offset: true }).optional().describe("When it began, as the API object records it."),
  reason: z.string().describe("One word, for programs."),
  message: z.string().describe("For people. It may change while the id stays."),
  resolves: z.array(z.string()).optional().describe("The ids of the bad states that have ended."),
  observedAt: z.iso
    .datetime({ offset: true })
    .optional()
    .describe("When Flotilla made this announcement. The latest one that names an id gives that id's state."),
});

const workloadSchema = commonSchema.extend({ binding: refSchema });

const evictionSchema = workloadSchema.extend({ fromCluster: z.string() });

const rolloutSchema = workloadSchema.extend({
  rollout: refSchema.describe("The WorkloadRollout or ClusterWorkloadRollout, whose `spec` takes the commands."),
  revision: z.int().describe("The revision's number, which each command names."),
});

const stageSchema = rolloutSchema.extend({ stage: z.string() });

const throttleSchema = commonSchema.extend({
  down: z.int().describe("Clusters that are not Ready, or fail their latest probe."),
  total: z.int(),
  rate: z.number().describe("Evictions a second."),
});

/** The schema of `detail`, by `detail-type`. */
export const outcomeSchemas = {
  "Workload Scheduled": workloadSchema
    .extend({ clusters: z.array(z.object({ name: z.string(), replicas: z.int().optional() })) })
    .describe("The scheduler placed a workload, or changed its placement."),
  "Workload Unschedulable": workloadSchema.describe("The scheduler cannot place a workload."),
  "Workload Stranded": workloadSchema.describe("A workload is on a failed cluster, and nothing will evict it."),
  "Workload Ready": workloadSchema
    .extend({ generation: z.int().optional().describe("The template's. Absent for a kind that has none.") })
    .describe("Every target has a new generation of the template, and is healthy."),
  "Workload Unhealthy": workloadSchema.describe("A workload stays unhealthy, passed its progress deadline, or failed."),
  "Workload Deleted": workloadSchema.describe("A workload's template was deleted."),
  "Rollout Started": rolloutSchema.describe("A new revision of a staged workload began its stages."),
  "Rollout Stage Passed": stageSchema.describe("A stage's clusters were Healthy at the revision, and its soak ended."),
  "Rollout Awaiting Approval": stageSchema.describe("A stage does not begin until it is approved."),
  "Rollout Failed": rolloutSchema
    .extend({
      stage: z.string().optional(),
      clusters: z.array(z.string()).describe("Those that exceeded `progressDeadline`. Empty for any other reason."),
      rolledBack: z.boolean().describe("False if the rollout is paused instead."),
    })
    .describe("A revision exceeded its progress deadline, was aborted, or lost its stored progress."),
  "Rollout Completed": rolloutSchema.describe("A revision became the stable one, which every cluster is sent."),
  "Eviction Started": evictionSchema
    .extend({ replicas: z.int().optional() })
    .describe("A workload began to leave a cluster."),
  "Eviction Held": workloadSchema
    .extend({ fromClusters: z.array(z.string()).describe("Empty if a change of placement began the move.") })
    .describe("A migration is blocked, so the old member object is kept."),
  "Eviction Finished": evictionSchema
    .extend({ cancelled: z.boolean().describe("Its cause went away, and the workload stayed.") })
    .describe("An eviction ended. `since` is when it started."),
  "Data Retained": workloadSchema.describe("A migration retained an object on a cluster, since it may hold data."),
  "Dispatch Suspended": workloadSchema.describe("Dispatching is suspended to some or all of a workload's clusters."),
  "Dispatch Resumed": workloadSchema.describe("A workload's changes reach its clusters again."),
  "Dispatch Failed": workloadSchema.describe("A member rejects a workload, or its manifest cannot be rendered."),
  "Cluster Ready": commonSchema.describe("A cluster became Ready."),
  "Cluster Not Ready": commonSchema.describe("A cluster's Ready condition is False or Unknown."),
  "Brake Engaged": throttleSchema.describe(
    "So many clusters are unavailable that eviction is `Slowed` or `Stopped` (the reason).",
  ),
  "Brake Released": throttleSchema.describe("Eviction runs at its full rate again."),
  "Etcd Available": commonSchema.describe("An EtcdPlacement has enough nodes for a quorum."),
  "Etcd Unavailable": commonSchema.describe("An EtcdPlacement has too few nodes for a quorum."),
  "Control Plane Added": commonSchema.describe("A control plane was added while Flotilla was running."),
  "Control Plane Removed": commonSchema.describe("A control plane was removed, which ends all its bad states."),
  "Problem Resolved": commonSchema
    .extend({
      binding: refSchema.optional(),
      resolves: commonSchema.shape.resolves.unwrap().describe("The ids of the bad states that have ended."),
    })
    .describe("A bad state ended, and no other type reports that; or an end is announced again."),
};

export type OutcomeType = keyof typeof outcomeSchemas;
export type OutcomeDetail<Type extends OutcomeType> = z.infer<(typeof outcomeSchemas)[Type]>;

/** An outcome as the bus carries it. Narrow it by `detail-type`. */
export type OutcomeEvent<Type extends OutcomeType = OutcomeType> = {
  [Each in Type]: { source: typeof OUTCOME_SOURCE; "detail-type": Each; detail: OutcomeDetail<Each> };
}[Type];

const BAD_STATE_TYPES: readonly OutcomeType[] = [
  "Workload Unhealthy",
  "Dispatch Failed",
  "Workload Unschedulable",
  "Workload Stranded",
  "Eviction Held",
  "Dispatch Suspended",
  "Rollout Awaiting Approval",
  "Rollout Failed",
  "Cluster Not Ready",
  "Brake Engaged",
  "Etcd Unavailable",
];
const BAD_STATES: ReadonlySet<string> = new Set([...BAD_STATE_TYPES, ...BAD_STATE_TYPES.map(getCloudEventType)]);

type Hyphenated<Text> = Text extends `${infer Head} ${infer Tail}` ? `${Head}-${Hyphenated<Tail>}` : Text;
type Dotted<Name> = Name extends `control plane ${infer Tail}`
  ? `control-plane.${Tail}`
  : Name extends `${infer Head} ${infer Tail}`
    ? `${Head}.${Hyphenated<Tail> & string}`
    : never;

/** `dev.flotilla.eviction.held.v1` for `Eviction Held`. */
export type CloudEventType<Type extends OutcomeType = OutcomeType> =
  `dev.flotilla.${Dotted<Lowercase<Type>>}.v${typeof OUTCOME_VERSION}`;

export function getCloudEventType(type: OutcomeType): CloudEventType {
  return `dev.flotilla.${getVersionedName(type)}` as CloudEventType;
}

/** A bad state is announced again at every start and resync until it ends. */
export function isBadState(event: OutcomeType | CloudEventType | { type: CloudEventType | "unknown" }): boolean {
  return BAD_STATES.has(typeof event === "string" ? event : event?.type);
}

export function isOutcome(event: BusEvent): event is OutcomeEvent {
  return event.source === OUTCOME_SOURCE && Object.hasOwn(outcomeSchemas, event["detail-type"]);
}

/** `eviction.held.v1`: the name of a type's JSON Schema, and the end of its CloudEvents type. */
export function getVersionedName(type: OutcomeType): string {
  const name = type.toLowerCase().replace("control plane", "control-plane");
  return `${name.replace(" ", ".").replaceAll(" ", "-")}.v${OUTCOME_VERSION}`;
}

/** The JSON Schema of a type's `detail`. It allows unknown fields, because later releases may add some. */
export function buildOutcomeJsonSchema(type: OutcomeType): object {
  return { title: type, ...z.toJSONSchema(outcomeSchemas[type], { io: "input" }) };
}
