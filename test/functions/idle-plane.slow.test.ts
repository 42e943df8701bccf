import { countBy, range, sumBy } from "es-toolkit";
import { expect, it } from "vitest";
import { deployments } from "../../infra/sandbox/readiness.ts";
import { awsSettingsSchema } from "../../shared/api/settings.ts";
import { buildDeployment, buildPolicy } from "../support/objects.ts";
import { completeRollout } from "./support/fixtures.ts";
import { Harness } from "./support/harness.ts";

const HOUR_MS = 3_600_000;
const MEMBER_NAMES = ["a", "b", "c"];
const { resyncPeriod, clusterStatusCollectionPeriod } = awsSettingsSchema.parse({});

/** 100 healthy Deployments, each on all three members. */
async function createIdlePlane(): Promise<Harness> {
  const harness = new Harness({
    settings: {
      resyncPeriod: `${resyncPeriod}ms`,
      clusterStatusCollectionPeriod: `${clusterStatusCollectionPeriod}ms`,
    },
  });
  for (const name of MEMBER_NAMES) harness.addMember(name);
  const resourceSelectors = [{ apiVersion: "apps/v1", kind: "Deployment" }];
  harness.plane.create(buildPolicy("all", { spec: { resourceSelectors } }));
  for (const name of range(100).map((index) => `web-${index}`)) {
    harness.plane.create(buildDeployment(name));
    await harness.runUntilIdle();
    for (const memberName of MEMBER_NAMES) completeRollout(harness, memberName, { namespace: "default", name });
  }
  await harness.runWithProbes(HOUR_MS / 4);
  return harness;
}

it("an idle plane with three members and 100 workloads causes at most 300 events a day on AWS", async () => {
  const harness = await createIdlePlane();
  const { relay, cloud } = harness;
  for (const log of [relay.publishedChanges, harness.events, harness.queuedTasks, harness.requests, cloud.invocations])
    log.length = 0;
  for (const hour of range(24)) {
    // The worst case: each collection finds another capacity, which is an event too.
    const status = { allocatable: { pods: String(2000 + hour) } };
    for (const name of MEMBER_NAMES) harness.getMember(name).patch({ kind: "Node" }, { name: "node" }, { status });
    if ((hour * HOUR_MS) % resyncPeriod === 0) relay.resync();
    await harness.runWithProbes(HOUR_MS);
  }

  const changes = relay.publishedChanges;
  expect(changes.length + harness.events.length).toBeLessThanOrEqual(300);
  expect(cloud.invocations.length).toBeLessThanOrEqual(150);
  expect(sumBy(cloud.invocations, ({ recordCount }) => recordCount)).toBeLessThanOrEqual(300);
  expect(harness.queuedTasks.filter(({ task }) => task.notBefore)).toEqual([]);
  expect(harness.failures).toEqual([]);
  expect(countBy(changes, ({ type }) => type)).toMatchObject({ tick: 24, modified: 72 });
  expect(harness.writes.filter(({ path }) => !path.includes("/clusters/"))).toEqual([]);

  // The resync is what repairs a change whose event was lost.
  const member = harness.getMember("a");
  member.onWrite = () => {};
  member.delete(deployments, { namespace: "default", name: "web-42" });
  relay.resync();
  await harness.runUntilIdle();
  expect(member.list(deployments)).toHaveLength(100);
}, 120_000);
