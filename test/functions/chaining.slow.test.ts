import { describe, expect, it } from "vitest";
import { deployments } from "../../infra/sandbox/readiness.ts";
import { resourceBindings } from "../../shared/api/binding.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { works } from "../../shared/api/work.ts";
import { UnreachableError } from "../../shared/kube/transport/errors.ts";
import { buildDeployment, buildPolicy } from "../support/objects.ts";
import { completeRollout, PREFER_A, WEB, WEB_BINDING } from "./support/fixtures.ts";
import { Harness } from "./support/harness.ts";

/** Above the visibility timeout, and below any resync. */
const RECOVERY_MS = 60_000;

/** A policy for `web`, whose watches have started, and no Deployment yet. */
async function createHarness(): Promise<Harness> {
  const harness = new Harness({ hasBatchDelays: true });
  for (const name of ["a", "b"]) harness.addMember(name);
  harness.plane.create(buildPolicy("web", PREFER_A));
  harness.plane.create(buildDeployment("web"));
  await harness.runFor(3000);
  harness.plane.delete(deployments, WEB);
  await harness.runFor(600_000);
  Object.assign(harness.cloud, { sentMessageCount: 0, invocations: [] });
  for (const log of [harness.events, harness.requests, harness.queuedTasks]) log.length = 0;
  return harness;
}

const createWeb = ({ plane }: Harness) => plane.create(buildDeployment("web"));
const getMemberReplicas = (harness: Harness) => harness.getMember("a").get(deployments, WEB)?.spec.replicas;
const listEventTypes = ({ events }: Harness) => events.map((event) => event["detail-type"]);

it("a new Deployment reaches its member in one invocation", async () => {
  const harness = await createHarness();
  const { spec } = createWeb(harness);
  await harness.cloud.runNext();
  expect(getMemberReplicas(harness)).toBe(spec.replicas);
});

it.each([
  ["at once", 0, 3, 3],
  // One more message is the timer of the health timeout.
  ["after a second", 1000, 4, 5],
])("a Deployment that is ready %s costs few invocations", async (_, rolloutMs, invocationCount, messageCount) => {
  const harness = await createHarness();
  const { spec } = createWeb(harness);
  await harness.runFor(rolloutMs);
  completeRollout(harness, "a");
  await harness.runFor(RECOVERY_MS);
  expect(harness.plane.get(deployments, WEB).status.availableReplicas).toBe(spec.replicas);
  expect(listEventTypes(harness)).toEqual(["Workload Scheduled", "Workload Ready"]);
  expect([harness.cloud.invocations.length, harness.cloud.sentMessageCount]).toEqual([invocationCount, messageCount]);
});

/** The invocation that makes the write number `writeNumber` has no effect after it. */
function crashAfterWrite(harness: Harness, writeNumber: number): void {
  let writeCount = 0;
  for (const server of [harness.plane, harness.getMember("a")])
    server.beforeRequest = ({ method }) => {
      if (harness.cloud.hasCrashed) throw new UnreachableError("the invocation has ended");
      if (method !== "GET" && ++writeCount === writeNumber) harness.cloud.hasCrashed = true;
    };
}

describe.for([
  {
    operation: "create",
    prepare: () => {},
    act: createWeb,
    assertDone(harness: Harness) {
      expect(getMemberReplicas(harness)).toBe(buildDeployment("web").spec.replicas);
      expect(getCondition(harness.plane.get(resourceBindings, WEB_BINDING), "FullyApplied")?.status).toBe("True");
      expect(listEventTypes(harness)).toContain("Workload Scheduled");
      expect(harness.queuedTasks.map(({ task }) => task.step)).toContain("health");
    },
  },
  {
    operation: "scale",
    prepare: createWeb,
    act: ({ plane }: Harness) => plane.patch(deployments, WEB, { spec: { replicas: 7 } }),
    assertDone: (harness: Harness) => expect(getMemberReplicas(harness)).toBe(7),
  },
  {
    operation: "delete",
    prepare: createWeb,
    act: ({ plane }: Harness) => plane.delete(deployments, WEB),
    assertDone(harness: Harness) {
      const remainingWorks = harness.plane.list(works).filter(({ metadata }) => metadata.name.startsWith("web"));
      expect(
        [harness.getMember("a").list(deployments), harness.plane.list(resourceBindings), remainingWorks].flat(),
      ).toEqual([]);
    },
  },
])("$operation", ({ prepare, act, assertDone }) => {
  it("completes with no resync if its invocation ends after any write", async () => {
    const prepared = await createHarness();
    prepare(prepared);
    await prepared.runFor(3000);
    async function runOperation(writeNumber: number): Promise<Harness> {
      const harness = prepared.clone();
      crashAfterWrite(harness, writeNumber);
      act(harness);
      await harness.runFor(RECOVERY_MS);
      assertDone(harness);
      return harness;
    }
    const writeCount = (await runOperation(Number.POSITIVE_INFINITY)).writes.length;
    expect(writeCount).toBeGreaterThan(4);
    for (let writeNumber = 1; writeNumber <= writeCount; writeNumber++) await runOperation(writeNumber);
  });
});

it("a throttled batch that arrives after later edits reverts none of them", async () => {
  const harness = await createHarness();
  createWeb(harness);
  await harness.runUntilIdle();
  harness.now += 500;
  await harness.cloud.runNext();
  // The first changes of the binding, with their inline objects.
  const [throttledMessage] = harness.cloud.messages.splice(0);
  harness.plane.patch(deployments, WEB, { spec: { replicas: 7 } });
  await harness.runFor(RECOVERY_MS);
  const { metadata } = harness.getMember("a").get(deployments, WEB);
  harness.cloud.messages.push({ ...throttledMessage, receiveCount: 8 });
  await harness.runFor(RECOVERY_MS);
  expect(harness.getMember("a").get(deployments, WEB)).toMatchObject({ metadata, spec: { replicas: 7 } });
  expect(listEventTypes(harness)).toContain("Workload Scheduled");
  expect(harness.failures).toEqual([]);
});

it("an edit that is reverted during its write does not survive in the invocation's cache", async () => {
  const harness = await createHarness();
  const { spec } = createWeb(harness);
  await harness.runFor(3000);
  harness.plane.patch(deployments, WEB, { spec: { replicas: 7 } });
  harness.plane.beforeRequest = ({ method }) => {
    if (method === "GET") return;
    harness.plane.beforeRequest = () => {};
    harness.plane.patch(deployments, WEB, { spec: { replicas: spec.replicas } });
    // Another instance has run the revert's task, which found the binding unchanged.
    harness.cloud.messages.length = 0;
  };
  await harness.runFor(RECOVERY_MS);
  expect(harness.plane.get(resourceBindings, WEB_BINDING).spec.replicas).toBe(spec.replicas);
  expect(getMemberReplicas(harness)).toBe(spec.replicas);
});
