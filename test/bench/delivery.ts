import { buildDeployment, buildPolicy, createObject, deployments, pollUntil, startFleet } from "../support/index.ts";
import { runInParallel, type Subject } from "./measure.ts";
import { startMinimum } from "./minimum/start.ts";
import { waitUntilIdle } from "./phase.ts";
import { startSubject, stopSubject } from "./subject.ts";
import { watchObjects } from "./watch.ts";
import { isTemplateReady } from "./workloads.ts";

export type Delivery = Awaited<ReturnType<typeof startDelivery>>;

interface DeliveryOptions {
  policies: object[];
  flags?: string[];
  memberCount?: number;
  /** Whether the subject `minimum` will have to fail over. */
  hasFailover?: boolean;
  /** Runs for the control plane and for each member, before the subject starts. */
  prepareServer?(server): Promise<void>;
}

const WARM_UP_NAME = "warm-up";

/**
 * Starts a control plane, its members and an idle subject that has delivered one Deployment to each, so that no
 * measurement includes the opening of connections and watches.
 */
export async function startDelivery(subjectName: Subject, options: DeliveryOptions) {
  const { policies, flags, memberCount = 2, hasFailover = false, prepareServer } = options;
  const fleet = await startFleet({ members: memberCount });
  const { plane, members } = fleet;
  for (const server of [plane, ...members]) await prepareServer?.(server);
  const isMinimum = subjectName === "minimum";
  const controllers = await startSubject(isMinimum ? "flotilla" : subjectName, fleet, flags);
  const watching = new AbortController();
  const memberWatches = await Promise.all(members.map((member) => watchObjects(member, deployments, watching.signal)));
  const placement = { clusterTolerations: [{ operator: "Exists" }] };
  await createObject(plane.kube, buildPolicy(WARM_UP_NAME, { spec: { placement } }));
  await createObject(plane.kube, buildDeployment(WARM_UP_NAME));
  await Promise.all(memberWatches.map((watch) => watch.waitForAll([WARM_UP_NAME])));
  for (const policy of policies) await createObject(plane.kube, policy);
  const subject = isMinimum ? await startMinimum(fleet, controllers, hasFailover) : controllers;
  await waitUntilIdle(plane, subject.processes);
  return {
    ...fleet,
    subject,
    memberWatches,
    /** Aborts at `stop`. */
    signal: watching.signal,
    createDeployments: (names: string[], changes = {}) =>
      runInParallel(names.length, (index) => plane.kube.create(deployments, buildDeployment(names[index], changes))),
    /** It lists every template, so call it only between measurements. */
    async waitForStatuses(): Promise<void> {
      if (isMinimum) await subject.writeStatuses();
      else
        await pollUntil(async () => (await plane.kube.list(deployments)).every(isTemplateReady), { intervalMs: 1000 });
    },
    async stop(): Promise<void> {
      watching.abort();
      await stopSubject(subject);
      await fleet.stop();
    },
  };
}
