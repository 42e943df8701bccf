import type { Mutation } from "./mutations.ts";

/** Changes that `functionNames` deliberately leave to their next task, which comes at the latest with a resync. */
interface Exception {
  reason: string;
  functionNames: string[];
  /** Matches `Kind field.path`, where the path of a deletion is empty. */
  pattern: RegExp;
}

/** A field that a function writes is not watched for it, since each of its writes would then cause another task. */
const OWN_OUTPUT = "the field is the output of this function";

const TEMPLATE = "(ConfigMap|Deployment|Job|Pool)";
const RESERVED_METADATA = String.raw`metadata\.(finalizers|(labels|annotations)($|\..*(karmada\.io|flotilla\.dev)/))`;

const EXCEPTIONS: Exception[] = [
  {
    reason: OWN_OUTPUT,
    functionNames: ["aggregate-status"],
    pattern: new RegExp(`^(${TEMPLATE}|ResourceBinding) status`),
  },
  { reason: OWN_OUTPUT, functionNames: ["reflect-status"], pattern: /^Work status/ },
  {
    reason: OWN_OUTPUT,
    functionNames: ["schedule-binding"],
    pattern:
      /^ResourceBinding (status|metadata\.(labels|annotations)($|.*\/(decision|applied-placement|awaiting-room)$))/,
  },
  {
    reason: OWN_OUTPUT,
    functionNames: ["render-work"],
    pattern: new RegExp(`^Work ${RESERVED_METADATA}|^ResourceBinding .*/job-progress$|^WorkloadRollout metadata`),
  },
  {
    reason: "only render-work writes a rollout's status, and the others follow its next write",
    functionNames: ["render-work", "aggregate-status", "announce-outcomes"],
    pattern: /^WorkloadRollout status/,
  },
  { reason: OWN_OUTPUT, functionNames: ["enqueue-eviction"], pattern: /^ResourceBinding .*\/unhealthy-since$/ },
  { reason: OWN_OUTPUT, functionNames: ["manage-cluster"], pattern: /^Cluster metadata\.finalizers/ },
  {
    reason: "these functions derive a binding from its template, policy and parents, which users edit instead",
    functionNames: ["bind-resource", "bind-dependencies"],
    pattern: new RegExp(`^ResourceBinding (${RESERVED_METADATA}|spec(?!\\.(clusters|gracefulEvictionTasks)))`),
  },
  {
    reason: "bind-resource writes a template's claim, and is triggered only by its removal",
    functionNames: ["bind-resource", "render-work"],
    pattern: new RegExp(`^${TEMPLATE} metadata.*propagationpolicy\\.karmada\\.io/`),
  },
  {
    reason: "the references between a template, its binding and its Works are written once, at creation",
    functionNames: ["aggregate-status", "announce-outcomes", "bind-resource", "collect-garbage", "finish-eviction"],
    pattern:
      /^ResourceBinding (spec\.resource|metadata\.ownerReferences)|^(ResourceBinding|Work) metadata\.(labels|annotations)($|\.resourcebinding\.karmada\.io\/(permanent-id|name|namespace)$)/,
  },
  {
    reason: "updating the capacity in an unschedulable binding's message would cost a write for each sample",
    functionNames: ["schedule-binding"],
    pattern: /^Cluster status\.resourceSummary/,
  },
  {
    reason: "only the stable-since time restarts: for a deleted cluster, or a transition time without a transition",
    functionNames: ["taint-cluster"],
    pattern: /^Cluster ($|status\.conditions\.\d+\.lastTransitionTime)/,
  },
];

export function isLeftToResync(functionName: string, { ref, path }: Mutation): boolean {
  const field = `${ref.kind} ${path.join(".")}`;
  return EXCEPTIONS.some(({ functionNames, pattern }) => functionNames.includes(functionName) && pattern.test(field));
}
