import { getDefaultBindingRef, getExecutionNamespace } from "../../../shared/api/names.ts";
import { nodes } from "../../../shared/api/node.ts";
import { type PropagationPolicy, propagationPolicies } from "../../../shared/api/policies.ts";
import { rolloutPolicies } from "../../../shared/api/rollout-policies.ts";
import { works } from "../../../shared/api/work.ts";
import { workloadRollouts } from "../../../shared/api/workload-rollout.ts";
import { deployments } from "../readiness.ts";
import { updateObject } from "../update-object.ts";
import type { TourRunner } from "./runner.ts";
import * as summaries from "./state-summaries.ts";

const { WEB } = summaries;
const [OLD_IMAGE, NEW_IMAGE, STAGED_IMAGE, BROKEN_IMAGE] = ["nginx:1.27", "nginx:1.28", "nginx:1.29", "nginx:broken"];
const WEIGHTED_READY_REPLICAS = "member1 3 ready, member2 2 ready, member3 1 ready";

function setImage(runner: TourRunner, image: string): Promise<void> {
  return runner.runAction(`change the image to ${image}`, () =>
    updateObject(runner.fleet.plane.kube, deployments, WEB, ({ spec }) => {
      for (const container of spec.template.spec.containers) container.image = image;
    }),
  );
}

/** `images` has one item for each member, in order. */
function waitForImages(runner: TourRunner, images: string[]): Promise<void> {
  const { fleet } = runner;
  const expected = fleet.members.map(({ name }, index) => `${name} ${images[index]}`).join(", ");
  return runner.waitForState("on the members", expected, () =>
    summaries.describeMemberObjects(fleet, summaries.getImage),
  );
}

function waitForRollout(runner: TourRunner, expected: string): Promise<void> {
  return runner.waitForState("rollout", expected, () => summaries.describeRolloutPhase(runner.fleet));
}

async function showProbing(runner: TourRunner): Promise<void> {
  runner.startChapter("Flotilla probes the members");
  await runner.waitForState("Ready, with capacity counted", "member1, member2, member3", () =>
    summaries.describeUsableClusters(runner.fleet),
  );
}

async function showEtcdPlacement(runner: TourRunner): Promise<void> {
  const { fleet } = runner;
  const waitForEtcd = (expected: string): Promise<void> =>
    runner.waitForState("etcd", expected, () => summaries.describeEtcd(fleet));
  runner.startChapter("It keeps watch on the nodes under etcd");
  await runner.applyExample("host-nodes.yaml", "three nodes and an EtcdPlacement");
  await waitForEtcd("3 nodes available, quorum 2, can lose 1");
  await runner.runAction("cordon host-3", () =>
    updateObject(fleet.plane.kube, nodes, { name: "host-3" }, (node) =>
      Object.assign(node, { spec: { unschedulable: true } }),
    ),
  );
  await waitForEtcd("2 nodes available, quorum 2, can lose 0, Degraded");
  await runner.runAction("uncordon host-3", () =>
    updateObject(fleet.plane.kube, nodes, { name: "host-3" }, (node) => Object.assign(node, { spec: {} })),
  );
  await waitForEtcd("3 nodes available, quorum 2, can lose 1");
}

async function showLegacySuspension(runner: TourRunner): Promise<void> {
  const { kube } = runner.fleet.plane;
  const namespace = getExecutionNamespace("member1");
  runner.startChapter("It honours Karmada's old suspension label");
  await runner.applyExample("legacy-work.yaml", "a Work labelled as suppressed");
  await runner.waitForState("the Work", "suspendDispatching is true", async () => {
    const work = await kube.get(works, { namespace, name: "legacy" });
    return `suspendDispatching is ${work?.spec.suspendDispatching}`;
  });
}

async function showReplicaDivision(runner: TourRunner): Promise<void> {
  const { fleet } = runner;
  runner.startChapter("It divides a Deployment among the members");
  await runner.applyExample("web.yaml", "6 replicas, and a policy with weights 3:2:1");
  await runner.waitForState("scheduled", "member1 3, member2 2, member3 1", () =>
    summaries.describeScheduledReplicas(fleet),
  );
  await runner.waitForState("on the members", WEIGHTED_READY_REPLICAS, () =>
    summaries.describeMemberObjects(fleet, summaries.formatReadyReplicas),
  );
  await runner.waitForState("on the control plane", "6 of 6 ready", () => summaries.describeReadyTotal(fleet));
}

async function showSuspension(runner: TourRunner): Promise<void> {
  const { fleet } = runner;
  const { kube } = fleet.plane;
  const setSuspension = (suspension: PropagationPolicy["spec"]["suspension"]): Promise<unknown> =>
    updateObject(kube, propagationPolicies, WEB, ({ spec }) => Object.assign(spec, { suspension }));
  const waitForSuspendedWork = (image: string): Promise<void> =>
    runner.waitForState("held", `member3 ${image}`, () => summaries.describeSuspendedWorks(fleet));
  runner.startChapter("It holds a release back from one member");
  await runner.runAction("suspend the policy for member3", () =>
    setSuspension({ dispatchingOnClusters: { clusterNames: ["member3"] } }),
  );
  await waitForSuspendedWork(OLD_IMAGE);
  await setImage(runner, NEW_IMAGE);
  await waitForSuspendedWork(NEW_IMAGE);
  await waitForImages(runner, [NEW_IMAGE, NEW_IMAGE, OLD_IMAGE]);
  await runner.runAction("resume", () => setSuspension(undefined));
  await waitForImages(runner, [NEW_IMAGE, NEW_IMAGE, NEW_IMAGE]);
}

async function showFailover(runner: TourRunner): Promise<void> {
  const { fleet } = runner;
  runner.startChapter("It moves the replicas off a member that fails");
  await runner.applyExample("taint-policy.yaml", "evict from clusters that are not Ready");
  await runner.runAction("cut member1 off", () => fleet.getMember("member1").link.disconnect());
  await runner.waitForState("member1", "not Ready, tainted NoExecute", () =>
    summaries.describeCluster(fleet, "member1"),
  );
  await runner.waitForState("scheduled", "member2 4, member3 2", () => summaries.describeScheduledReplicas(fleet));
  const reachableFleet = { ...fleet, members: fleet.members.slice(1) };
  await runner.waitForState("on the other members", "member2 4 ready, member3 2 ready", () =>
    summaries.describeMemberObjects(reachableFleet, summaries.formatReadyReplicas),
  );
}

async function showFailback(runner: TourRunner): Promise<void> {
  const { fleet } = runner;
  runner.startChapter("It brings them back, as the policy's flotilla.dev/failback-after asks");
  await runner.runAction("reconnect member1", () => fleet.getMember("member1").link.restore());
  await runner.waitForState("member1", "Ready, no NoExecute taint", () => summaries.describeCluster(fleet, "member1"));
  await runner.waitForState("scheduled", "member1 3, member2 2, member3 1", () =>
    summaries.describeScheduledReplicas(fleet),
  );
  await runner.waitForState("on the members", WEIGHTED_READY_REPLICAS, () =>
    summaries.describeMemberObjects(fleet, summaries.formatReadyReplicas),
  );
}

async function showStagedRelease(runner: TourRunner): Promise<void> {
  runner.startChapter("It takes a release through stages");
  await runner.applyExample("rollout-policy.yaml", "member1 first, the rest after an approval");
  await waitForRollout(runner, "revision 1 Complete");
  await setImage(runner, STAGED_IMAGE);
  await waitForRollout(runner, "revision 2 AwaitingApproval in stage rest");
  await waitForImages(runner, [STAGED_IMAGE, NEW_IMAGE, NEW_IMAGE]);
  await runner.runAction("approve, as `flotilla rollout approve deployment/web` does", () =>
    updateObject(runner.fleet.plane.kube, workloadRollouts, getDefaultBindingRef(WEB), (rollout) =>
      Object.assign(rollout, { spec: { approvedRevisions: { rest: 2 } } }),
    ),
  );
  await waitForRollout(runner, "revision 2 Complete");
  await waitForImages(runner, [STAGED_IMAGE, STAGED_IMAGE, STAGED_IMAGE]);
}

async function showRollback(runner: TourRunner): Promise<void> {
  const { kube } = runner.fleet.plane;
  runner.startChapter("It rolls a broken release back from the canary");
  await setImage(runner, BROKEN_IMAGE);
  await waitForImages(runner, [BROKEN_IMAGE, STAGED_IMAGE, STAGED_IMAGE]);
  await runner.runAction("shorten progressDeadline from 10m to 2s", () =>
    updateObject(kube, rolloutPolicies, WEB, ({ spec }) => Object.assign(spec, { progressDeadline: "2s" })),
  );
  await waitForRollout(runner, "revision 3 RolledBack in stage canary");
  await waitForImages(runner, [STAGED_IMAGE, STAGED_IMAGE, STAGED_IMAGE]);
  await setImage(runner, STAGED_IMAGE);
  await waitForRollout(runner, "revision 4 Complete");
  const { apiVersion, kind } = rolloutPolicies;
  await runner.runAction("delete the rollout policy", () =>
    kube.delete(rolloutPolicies, { apiVersion, kind, metadata: { namespace: WEB.namespace, name: WEB.name } }),
  );
  await waitForRollout(runner, "none");
}

/** Throws at the first step that times out. */
export async function runTour(runner: TourRunner): Promise<void> {
  for (const showChapter of [
    showProbing,
    showEtcdPlacement,
    showLegacySuspension,
    showReplicaDivision,
    showSuspension,
    showFailover,
    showFailback,
    showStagedRelease,
    showRollback,
  ]) {
    await showChapter(runner);
  }
}
