import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { isReady } from "../../../shared/api/cluster.ts";
import { getCondition } from "../../../shared/api/conditions.ts";
import { stableSinceRecord } from "../../../shared/api/records.ts";
import { defaultSettings } from "../../../shared/api/settings.ts";
import { computePullReadiness, getLeaseRenewalMs } from "../../../shared/domain/clusters/pull-readiness.ts";
import { computePushReadiness } from "../../../shared/domain/clusters/readiness.ts";
import { computeStableSince } from "../../../shared/domain/clusters/stable-since.ts";
import { getTokenExpiryWarning, TOKEN_EXPIRES } from "../../../shared/domain/clusters/token-expiry.ts";
import { buildClusterWithConditions, getTimestamp, START } from "./conditions.ts";

const buildProbeOutcome = (isSuccess: boolean) => ({
  status: isSuccess ? ("True" as const) : ("False" as const),
  reason: "R",
  message: "",
});
const getReadyCondition = (status: object) => getCondition({ status }, "Ready");

describe("computePushReadiness", () => {
  it.each([
    ["a new cluster becomes Ready immediately", undefined, undefined, true, 0, "True"],
    ["a new cluster becomes not Ready immediately", undefined, undefined, false, 0, "False"],
    ["Unknown becomes False immediately", "Unknown", undefined, false, 0, "False"],
    ["Unknown becomes True only after the success threshold", "Unknown", undefined, true, 99, "Unknown"],
    ["the first probe after a takeover starts the failure threshold", "True", undefined, false, 99, "True"],
    ["a failure within the threshold leaves Ready True", "True", "False", false, 30, "True"],
    ["a failure beyond the threshold sets Ready False", "True", "False", false, 31, "False"],
    ["a recovery within the threshold leaves Ready False", "False", "True", true, 30, "False"],
    ["a recovery beyond the threshold sets Ready True", "False", "True", true, 31, "True"],
    ["a changed probe outcome restarts the threshold", "False", "False", true, 99, "False"],
  ])("%s", (_name, Ready, ProbeSucceeded, isSuccess, seconds, expected) => {
    const cluster = buildClusterWithConditions({ Ready, ProbeSucceeded });
    expect(
      getReadyCondition(
        computePushReadiness(cluster, buildProbeOutcome(isSuccess), defaultSettings, START + seconds * 1000),
      )?.status,
    ).toBe(expected);
  });

  it("does not wait when the threshold is zero", () => {
    const settings = { ...defaultSettings, clusterFailureThreshold: 0 };
    expect(
      getReadyCondition(
        computePushReadiness(buildClusterWithConditions({ Ready: "True" }), buildProbeOutcome(false), settings, START),
      )?.status,
    ).toBe("False");
  });

  it("changes Ready exactly when consecutive equal outcomes exceed the threshold", async () => {
    const probes = fc.array(fc.tuple(fc.boolean(), fc.nat(25_000)), { minLength: 20, maxLength: 40 });
    const property = fc.property(probes, (history) => {
      let cluster = buildClusterWithConditions({ Ready: "True", ProbeSucceeded: "True" });
      let [now, runStartMs, wasSuccess] = [START, START, true];
      for (const [isSuccess, delayMs] of history) {
        now += delayMs;
        if (isSuccess !== wasSuccess) [runStartMs, wasSuccess] = [now, isSuccess];
        const next = {
          ...cluster,
          status: {
            conditions: computePushReadiness(cluster, buildProbeOutcome(isSuccess), defaultSettings, now).conditions,
          },
        };
        if (now - runStartMs < 30_000) expect(isReady(next)).toBe(isReady(cluster));
        if (now - runStartMs >= 31_000) expect(isReady(next)).toBe(isSuccess);
        cluster = next;
      }
    });
    await fc.assert(property, { seed: 1 });
  });
});

describe("computePullReadiness", () => {
  const buildLease = (renewSeconds: number, managedFieldsSeconds?: number) => ({
    apiVersion: "coordination.k8s.io/v1",
    kind: "Lease",
    metadata: {
      name: "a",
      managedFields: managedFieldsSeconds === undefined ? undefined : [{ time: getTimestamp(managedFieldsSeconds) }],
    },
    spec: { renewTime: getTimestamp(renewSeconds) },
  });
  const buildStatusWriteMetadata = (manager: string) => ({
    managedFields: [{ manager, subresource: "status", time: getTimestamp(90) }],
  });

  it.each([
    ["a new cluster is unchanged within the startup grace period", undefined, {}, undefined, 60, undefined],
    [
      "a new cluster is Unknown after the startup grace period",
      undefined,
      {},
      undefined,
      61,
      "ClusterStatusNeverUpdated",
    ],
    ["a renewal within the grace period keeps the status", "True", {}, buildLease(60), 100, undefined],
    ["a renewal before the grace period gives Unknown", "True", {}, buildLease(59), 100, "ClusterStatusUnknown"],
    ["a cluster that is not Ready also becomes Unknown", "False", {}, undefined, 100, "ClusterStatusUnknown"],
    ["managedFields overrides a renewTime in the past", "True", {}, buildLease(-9999, 90), 100, undefined],
    [
      "managedFields overrides a renewTime in the future",
      "True",
      {},
      buildLease(9999, 10),
      100,
      "ClusterStatusUnknown",
    ],
    [
      "the agent's status report counts as a heartbeat",
      "True",
      buildStatusWriteMetadata("karmada-agent"),
      buildLease(0),
      100,
      undefined,
    ],
    [
      "Flotilla's status write does not count as a heartbeat",
      "True",
      buildStatusWriteMetadata("flotilla"),
      buildLease(0),
      100,
      "ClusterStatusUnknown",
    ],
  ])("%s", (_name, Ready, metadata, lease, seconds, reason) => {
    const result = computePullReadiness(
      buildClusterWithConditions({ Ready }, { metadata }),
      getLeaseRenewalMs(lease),
      defaultSettings,
      START + seconds * 1000,
    );
    expect(getReadyCondition(result)?.reason).toBe(reason);
  });

  it("drops the probe condition of a cluster that was in Push mode", () => {
    const cluster = buildClusterWithConditions({ Ready: "True", ProbeSucceeded: "False" });
    expect(computePullReadiness(cluster, undefined, defaultSettings, START).conditions).toMatchObject([
      { type: "Ready" },
    ]);
  });
});

describe("computeStableSince", () => {
  it.each([
    ["is unchanged while the cluster is stable", { Ready: "True" }, 0, 3, 10],
    ["is reset by a new generation", { Ready: "True" }, 0, 4, 50],
    ["is reset by an unobserved outage", { Ready: "True" }, 20, 3, 50],
    ["is not earlier than a lastTransitionTime in the future", { Ready: "True" }, 70, 3, 70],
    ["is undefined while not Ready", { Ready: "False" }, 0, 3, undefined],
    ["is undefined after the first failed probe", { Ready: "True", ProbeSucceeded: "False" }, 0, 3, undefined],
  ])("%s", (_name, statuses, transitionSeconds, generation, expectedSinceSeconds) => {
    const cluster = stableSinceRecord.write(buildClusterWithConditions(statuses, {}, transitionSeconds), {
      since: getTimestamp(10),
      generation: 3,
    });
    expect(computeStableSince(cluster, generation, START + 50_000)).toEqual(
      expectedSinceSeconds && { since: getTimestamp(expectedSinceSeconds), generation },
    );
  });
});

describe("getTokenExpiryWarning", () => {
  it.each([
    [undefined, false],
    [getTimestamp(31 * 86_400), false],
    [getTimestamp(29 * 86_400), true],
    [getTimestamp(-1), true],
  ])("for an expiry at %s is %s", (expiresAt, expected) => {
    const cluster = buildClusterWithConditions({}, { metadata: { annotations: { [TOKEN_EXPIRES]: expiresAt } } });
    expect(Boolean(getTokenExpiryWarning(cluster, START))).toBe(expected);
  });
});
