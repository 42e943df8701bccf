import { expect, it } from "vitest";
import { catalog } from "../../functions/catalog.ts";
import { serializeTasks } from "../../infra/aws/group-messages.ts";
import { parseRecordBody } from "../../infra/aws/parse-record.ts";
import { deployments } from "../../infra/sandbox/readiness.ts";
import { resourceBindings } from "../../shared/api/binding.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { buildDeployment, buildPolicy } from "../support/objects.ts";
import { injectConcurrentWrite, WEB, WEB_BINDING } from "./support/fixtures.ts";
import { Harness, type HarnessOptions } from "./support/harness.ts";

/** Above the health timeout, and below any resync. */
const TIMEOUT_MS = 15 * 60_000;

const getHealthStatus = ({ plane }: Harness) =>
  getCondition(plane.get(resourceBindings, WEB_BINDING), "Healthy")?.status;

/** The Deployment never rolls out, and none of its tasks has run. */
async function createHarness(options?: HarnessOptions): Promise<Harness> {
  const harness = new Harness(options);
  harness.addMember("a");
  harness.plane.create(buildPolicy("web"));
  await harness.runUntilIdle();
  harness.plane.create(buildDeployment("web"));
  return harness;
}

it.each([false, true])("survives a conflict on the template's status, with cachesObjects=%s", async (cachesObjects) => {
  const harness = await createHarness({ cachesObjects });
  injectConcurrentWrite(harness.plane, "deployments/web/status", () =>
    harness.plane.patch(deployments, WEB, { status: { collisionCount: 1 } }),
  );
  await harness.runFor(TIMEOUT_MS);
  expect(getHealthStatus(harness)).toBe("False");
});

it("survives a crash, if the redelivered tasks are handed over to `slow`", async () => {
  const harness = await createHarness();
  const { cloud, plane } = harness;
  plane.beforeRequest = ({ path }) => {
    if (!path.endsWith("deployments/web/status")) return;
    plane.beforeRequest = () => {};
    cloud.hasCrashed = true;
  };
  await harness.runUntilIdle();
  const redelivered = cloud.messages.filter(({ receiveCount }) => receiveCount > 0);
  expect(redelivered).not.toEqual([]);
  for (const message of redelivered) {
    const tasks = parseRecordBody(message.body, { group: message.group, functions: catalog, onInvalidItem() {} });
    const body = serializeTasks(
      tasks.map(({ fn, task }) => ({ fn, task: { ...task, isRetry: true, isReplay: true } })),
    );
    Object.assign(message, { group: "slow", body, receiveCount: 0 });
  }
  await harness.runFor(TIMEOUT_MS);
  expect(getHealthStatus(harness)).toBe("False");
});
