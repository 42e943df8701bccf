import type { ReplicaRequirements } from "../../../api/binding.ts";
import type { KubeObject } from "../../../api/meta.ts";
import type { Path } from "../../../json/tree.ts";
import type { Dependency } from "./dependency.ts";
import type { DeletionTrigger } from "./volume-claims.ts";

export type TypedObject<Spec, Status> = KubeObject & { spec?: Spec; status?: Status };

/** One cluster's reflected status, which is absent until that cluster has reported. */
export interface MemberStatus<Status> {
  clusterName: string;
  status?: Status;
  /** Set if the cluster is no longer a target of the binding. */
  isLeaving?: boolean;
  /** Set if karmada-agent reflected `status`. It omits a workload's conditions. */
  isPull?: boolean;
  /** Set if the cluster is not Ready. */
  isUnreachable?: boolean;
  /**
   * Set if delivery is blocked: the manifest was rejected or not rendered, or the cluster is suspended or not Ready.
   */
  isBlocked?: boolean;
  /** Set if the Work is not `Applied`, or the member object has drifted or is missing. `status` is then the last known. */
  isStale?: boolean;
  /** The manifest in the cluster's Work, after overrides. */
  manifest?: KubeObject;
  /** The template generation that `manifest` was rendered from. Absent until the member has `manifest`. */
  appliedGeneration?: number;
  /** The replicas that are assigned to the cluster. Set only under a Divided placement. */
  assignedReplicas?: number;
  /** The replicas that the cluster is to run, after overrides and autoscaling. By default, those that it is assigned. */
  desiredReplicas?: number;
}

export interface MemberCondition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
}

/** How the members' conditions merge into the template's. By default, a type is True once it is True on every target. */
export interface ConditionRules {
  /** The types that report a failure or an operation in progress. One cluster makes them True. */
  trueOnAny?: readonly string[];
  /** Of conditions with equal `status`, the one with the highest weight is reported. Between -1 and 1, by default 0. */
  reasonWeights?: ReadonlyMap<string, number>;
  /** The conditions that follow from a reflected status that has none. */
  inferFromCounts?(status: object): MemberCondition[];
  /** The conditions of a template that is on no cluster. */
  buildUnscheduledConditions?(template: KubeObject): MemberCondition[];
}

export interface ReplicaInfo {
  replicas: number;
  replicaRequirements?: ReplicaRequirements;
}

/** One of a workload's pod templates. */
export interface Component extends ReplicaInfo {
  name: string;
}

/** The paths of a CRD version's scale subresource. */
export interface ScalePaths {
  specReplicasPath: Path;
  statusReplicasPath?: Path;
}

/** Why a member object is not Healthy. */
export interface HealthCause {
  reason:
    | "NotApplied"
    | "NotReported"
    | "GenerationNotObserved"
    | "CountTooLow"
    | "OldPodsRemain"
    | "UnexpectedCondition"
    | "UnexpectedValue"
    | "Terminating"
    | "UnreadableStatus"
    | "Unverified"
    | "RuleResult";
  /** A rule's message quotes the member's text, which is untrusted and unbounded. */
  message: string;
  /** Set if the health is Unknown rather than Unhealthy. That blocks a migration, but starts no failover. */
  isUnknown?: boolean;
}

export interface PodCounts {
  available: number;
  /** Pods that may still run an earlier pod template. */
  outdated: number;
}

/** The interpreter rules of one kind. Every rule is optional and pure. */
export interface KindRules<Spec = unknown, Status = object> {
  group: string;
  kind: string;
  /** The path of the pod spec, from which replica requirements and dependencies are computed. */
  podSpecPath?: Path;
  /** Set if image, command and argument overriders skip the kind's containers. */
  skipsContainerOverriders?: boolean;
  getReplicas?(template: TypedObject<Spec, Status>): number;
  /** By default, those of the pod spec at `podSpecPath`. */
  getRequirements?(template: TypedObject<Spec, Status>): ReplicaRequirements | undefined;
  /** The path of the field that is set to one cluster's assigned replicas. */
  replicasPath?: Path;
  /** Sets one cluster's assigned replicas, for a kind that has no single `replicasPath`. */
  reviseReplicas?(template: TypedObject<Spec, Status>, replicas: number): KubeObject;
  getComponents?(template: TypedObject<Spec, Status>): Component[];
  /** Removes the fields that the control plane's API server populated. `template` is the object before overrides. */
  pruneManifest?(manifest: TypedObject<Spec, Status>, template: TypedObject<Spec, Status>): KubeObject;
  /** Copies the values from `live` of fields that the manifest may also set. Fields that it omits need no rule. */
  retainFields?(desired: TypedObject<Spec, Status>, live: TypedObject<Spec, Status>): KubeObject;
  /** Describes each field that `retainFields` keeps although the user may have intended to remove it. */
  describeRetainedFields?(manifest: TypedObject<Spec, Status>, live: TypedObject<Spec, Status>): string[];
  /** By default, the whole status. */
  reflectStatus?(live: TypedObject<Spec, Status>): object | undefined;
  /** The reflected count fields that indicate ready pods. */
  readinessFields?: readonly string[];
  /** Undefined if `live` is Healthy. It reads only the spec and reflected fields, so that a Work shows the cause too. */
  getHealthCause?(live: TypedObject<Spec, Status>): HealthCause | undefined;
  /**
   * For a custom kind: 0 if it has not started or has failed, and otherwise higher as it advances. Without `countPods`,
   * an object at 0 does not serve. `status` is a live or a reflected one.
   */
  getProgress?(status: Status): number;
  /** Whether a custom kind's controller deletes the PersistentVolumeClaims of `manifest` on `trigger`. */
  isDeletingVolumeClaims?(manifest: TypedObject<Spec, Status>, trigger: DeletionTrigger): boolean;
  /** The finalizers by which a custom kind's controller deletes data outside the cluster. */
  dataFinalizers?: readonly string[];
  /** The dotted status fields of a custom kind that are summed over its targets. `*` is any key. */
  summedFields?: readonly string[];
  /** Set if a custom kind's `status.observedGeneration` is a string. */
  hasStringGeneration?: boolean;
  /** `status` is a live or a reflected one. */
  countPods?(status: Status): PodCounts;
  /** Whether the object has terminated, and so has no running pods. `status` is a live or a reflected one. */
  isFinished?(status: Status): boolean;
  /** The status fields to set on the template; an undefined one is removed. Undefined leaves the status unchanged. */
  aggregateStatus?(
    template: TypedObject<Spec, Status>,
    members: readonly MemberStatus<Status>[],
    now: number,
  ): object | undefined;
  /**
   * Set if the kind has `status.observedGeneration`. A `required` one is always written. An `optional` one is written
   * only if a member reports it, since that depends on the Kubernetes version.
   */
  observedGeneration?: "required" | "optional";
  /** Whether the counts in `status` show a complete rollout of `spec`. */
  isRolledOut?(spec: Spec, status: Status): boolean;
  /** If set, the members' conditions are reflected, and merged into the template's. */
  conditions?: ConditionRules;
  /** By default, those of the pod spec at `podSpecPath`. */
  getDependencies?(template: TypedObject<Spec, Status>): Dependency[];
}
