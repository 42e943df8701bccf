import type { FunctionDefinition } from "../shared/runtime/function.ts";
import { admitPolicy } from "./admit-policy/index.ts";
import { aggregateStatus } from "./aggregate-status/index.ts";
import { announceOutcomes } from "./announce-outcomes/index.ts";
import { bindDependencies } from "./bind-dependencies/index.ts";
import { bindResource } from "./bind-resource/index.ts";
import { checkEtcdNodes } from "./check-etcd-nodes/index.ts";
import { collectGarbage } from "./collect-garbage/index.ts";
import { dispatchWork } from "./dispatch-work/index.ts";
import { enqueueEviction } from "./enqueue-eviction/index.ts";
import { failBack } from "./fail-back/index.ts";
import { finishEviction } from "./finish-eviction/index.ts";
import { manageCluster } from "./manage-cluster/index.ts";
import { probeCluster } from "./probe-cluster/index.ts";
import { reconcileSuspension } from "./reconcile-suspension/index.ts";
import { reflectStatus } from "./reflect-status/index.ts";
import { renderWork } from "./render-work/index.ts";
import { scheduleBinding } from "./schedule-binding/index.ts";
import { syncNamespace } from "./sync-namespace/index.ts";
import { taintCluster } from "./taint-cluster/index.ts";

/** The one source of routing rules, queues, Lambda definitions, permissions and watched kinds. */
export const catalog: readonly FunctionDefinition[] = [
  checkEtcdNodes,
  reconcileSuspension,
  scheduleBinding,
  enqueueEviction,
  finishEviction,
  failBack,
  admitPolicy,
  bindResource,
  bindDependencies,
  renderWork,
  syncNamespace,
  dispatchWork,
  reflectStatus,
  aggregateStatus,
  collectGarbage,
  probeCluster,
  taintCluster,
  manageCluster,
  announceOutcomes,
];
