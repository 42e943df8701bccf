import { Interpreter } from "./interpreter.ts";
import { clusterRole } from "./kinds/cluster-role.ts";
import { cronJob } from "./kinds/cron-job.ts";
import { daemonSet } from "./kinds/daemon-set.ts";
import { deployment } from "./kinds/deployment.ts";
import { horizontalPodAutoscaler } from "./kinds/horizontal-pod-autoscaler.ts";
import { ingress } from "./kinds/ingress.ts";
import { job } from "./kinds/job.ts";
import { persistentVolume } from "./kinds/persistent-volume.ts";
import { persistentVolumeClaim } from "./kinds/persistent-volume-claim.ts";
import { pod } from "./kinds/pod.ts";
import { podDisruptionBudget } from "./kinds/pod-disruption-budget.ts";
import { replicaSet } from "./kinds/replica-set.ts";
import { replicationController } from "./kinds/replication-controller.ts";
import { secret } from "./kinds/secret.ts";
import { service } from "./kinds/service.ts";
import { serviceAccount } from "./kinds/service-account.ts";
import { serviceImport } from "./kinds/service-import.ts";
import { statefulSet } from "./kinds/stateful-set.ts";
import { BUNDLED_KINDS } from "./projects/index.ts";

export const BUILT_IN_KINDS = [
  clusterRole,
  cronJob,
  daemonSet,
  deployment,
  horizontalPodAutoscaler,
  ingress,
  job,
  persistentVolumeClaim,
  persistentVolume,
  podDisruptionBudget,
  pod,
  replicaSet,
  replicationController,
  secret,
  serviceAccount,
  serviceImport,
  service,
  statefulSet,
];

/**
 * The rules that Flotilla ships. The linter allows this import only where a control plane's interpreter is resolved, and
 * in the relay's watches, which must run no tenant's rules.
 */
export const builtInInterpreter = new Interpreter([...BUILT_IN_KINDS, ...BUNDLED_KINDS]);
