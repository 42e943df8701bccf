import { readFileSync } from "node:fs";
import { Ajv2020 } from "ajv/dist/2020.js";
import { mapValues } from "es-toolkit";
import * as fc from "fast-check";
import { load } from "js-yaml";
import { describe, expect, it, vi } from "vitest";
import { handler } from "../../docs/examples/page-on-held-eviction.ts";
import { announceOutcomes } from "../../functions/announce-outcomes/index.ts";
import { POLICY_ID_LABEL } from "../../shared/api/keys.ts";
import { getRef } from "../../shared/api/meta.ts";
import { pastEvictions } from "../../shared/api/records.ts";
import { evictionLease, evictionThrottleRecord } from "../../shared/domain/eviction/throttle.ts";
import { MISSING_API_REASON } from "../../shared/domain/scheduling/plugins/api-enablement.ts";
import {
  addResolves,
  buildPlaneAdded,
  buildPlaneRemoved,
  buildProblemResolved,
  buildWorkloadDeleted,
} from "../../shared/outcomes/build-event.ts";
import {
  buildCloudEvent,
  getVersionedName,
  isBadState,
  outcomeSchemas,
  parseCloudEvent,
} from "../../shared/outcomes/index.ts";
import { origins } from "../../shared/outcomes/origins.ts";
import { buildBinding, buildCluster, buildDeployment } from "../support/objects.ts";
import { createObjectStore } from "./object-store.ts";
import { startReceiver } from "./receiver.ts";

const SINCE = "2030-01-01T00:00:00Z";
const START_MS = Date.parse(SINCE);

const buildCondition = (type, status, reason = "Because", fields = {}) => ({
  type,
  status,
  reason,
  lastTransitionTime: SINCE,
  ...fields,
});
const buildClaimedBinding = (conditions, spec = {}) =>
  buildBinding("web", {
    metadata: { uid: "u1", generation: 2, labels: { [POLICY_ID_LABEL]: "p1" } },
    spec,
    status: { conditions, schedulerObservedGeneration: 1 },
  });
const evictingSpec = {
  gracefulEvictionTasks: [{ fromCluster: "a", producer: "p", reason: "R", creationTimestamp: SINCE }],
};
const addPastEviction = (object) => pastEvictions.write(object, [{ cluster: "a", reason: "R", at: SINCE }]);
const buildThrottleLease = (state) =>
  evictionThrottleRecord.write(
    { apiVersion: "coordination.k8s.io/v1", kind: "Lease", metadata: evictionLease },
    { state, since: SINCE, down: 2, total: 3, rate: 0.5 },
  );
const buildEtcdPlacement = (status) => ({
  apiVersion: "flotilla.dev/v1alpha1",
  kind: "EtcdPlacement",
  metadata: { name: "etcd" },
  status: { conditions: [buildCondition("Available", status)] },
});
const buildBlockedBinding = (fields = {}, reason = "NoReplacement") =>
  buildClaimedBinding([buildCondition("Moving", "True", reason, fields)], evictingSpec);

/** Runs the function's step as the relay's event of that change type would. */
async function runAnnouncement(object, change, { now = START_MS, fieldNames = undefined } = {}) {
  const origin = origins.find(({ watch }) => watch.types.some(({ kind }) => kind === object.kind));
  const events = [];
  const { kube, putObject } = createObjectStore();
  putObject({ ...object, metadata: { uid: "u1", ...object.metadata } });
  const ref = getRef(object);
  const publish = (event) => events.push(event);
  const context = {
    name: "main",
    kube,
    host: kube,
    now: () => now,
    readObject: (type) => kube.get(type, ref),
    publish,
  };
  const hints = change && [change, ...(fieldNames ?? origin.fields.map(({ name }) => name))];
  const requeue = await announceOutcomes.steps[origin.watch.name]({ ref, hints }, context);
  return { events, types: events.map((event) => event["detail-type"]), requeue };
}

const buildRejectedBinding = (kind, appliedMessage = "denied: hunter2") => {
  const object = buildClaimedBinding([buildCondition("FullyApplied", "False")], {
    clusters: [{ name: "a" }],
    resource: { apiVersion: "v1", kind },
  });
  object.status.aggregatedStatus = [{ clusterName: "a", appliedMessage }];
  return object;
};

const buildRollout = (status, revision = {}) => ({
  apiVersion: "flotilla.dev/v1alpha1",
  kind: "WorkloadRollout",
  metadata: { namespace: "default", name: "web-deployment" },
  status: {
    resource: getRef(buildDeployment("web")),
    revision: { number: 2, digest: "d2", startedAt: SINCE, ...revision },
    ...status,
  },
});

/** Every rollout also shows its start, so each of these changes only one field. */
const rolloutStates = {
  "Rollout Started": ["started", buildRollout({ phase: "Progressing" })],
  "Rollout Stage Passed": ["stagePassed", buildRollout({ phase: "Progressing", lastPassedStages: ["canary"] })],
  "Rollout Awaiting Approval": ["halted", buildRollout({ phase: "AwaitingApproval", stage: "rest" })],
  "Rollout Failed": [
    "halted",
    buildRollout({ phase: "RolledBack" }, { result: "Failed", failure: { reason: "Aborted" } }),
  ],
  "Rollout Completed": [
    "completed",
    buildRollout({ phase: "Complete" }, { result: "Complete", endedAt: "2030-01-01T00:01:00Z" }),
  ],
};

const states = {
  ...mapValues(rolloutStates, ([, rollout]) => rollout),
  "Workload Ready": buildClaimedBinding([
    buildCondition("BecameReady", "True", "Ready", { message: "Generation 3 of the template" }),
  ]),
  "Workload Unhealthy": buildClaimedBinding([buildCondition("Healthy", "False")]),
  "Dispatch Failed": buildRejectedBinding("ConfigMap"),
  "Workload Scheduled": buildClaimedBinding([buildCondition("Scheduled", "True")], {
    clusters: [{ name: "a", replicas: 2 }],
  }),
  "Workload Unschedulable": buildClaimedBinding([buildCondition("Scheduled", "False")]),
  "Workload Stranded": buildClaimedBinding([buildCondition("Stranded", "True")]),
  "Eviction Started": addPastEviction(
    buildClaimedBinding(
      [buildCondition("Scheduled", "True"), buildCondition("Moving", "True", "Scheduling")],
      evictingSpec,
    ),
  ),
  "Eviction Held": buildClaimedBinding([buildCondition("Moving", "True", "NoReplacement")]),
  "Eviction Finished": addPastEviction(buildClaimedBinding([])),
  "Data Retained": buildClaimedBinding([buildCondition("Retained", "True", "HoldsData")]),
  "Dispatch Suspended": buildClaimedBinding([buildCondition("Dispatching", "False")]),
  "Dispatch Resumed": buildClaimedBinding([buildCondition("Dispatching", "True")]),
  "Cluster Ready": buildCluster("a"),
  "Cluster Not Ready": buildCluster("a", { status: { conditions: [buildCondition("Ready", "Unknown")] } }),
  "Brake Engaged": buildThrottleLease("Slowed"),
  "Brake Released": buildThrottleLease("Off"),
  "Etcd Available": buildEtcdPlacement("True"),
  "Etcd Unavailable": buildEtcdPlacement("False"),
};

const refs = { subject: getRef(buildDeployment("web")), binding: getRef(buildBinding("web")) };
const eventsWithoutState = [
  buildWorkloadDeleted("main", { ...refs, templateUid: "u1" }),
  buildProblemResolved("main", { ...refs, id: "a", type: "Eviction Held" }, "Ended"),
  buildPlaneAdded("main", START_MS),
  ...buildPlaneRemoved("main", ["a"], START_MS),
];

it.each(Object.keys(outcomeSchemas))("%s fits its published schema, and parses as a CloudEvent", async (type) => {
  const events = states[type] ? (await runAnnouncement(states[type], "modified")).events : eventsWithoutState;
  const text = JSON.stringify(buildCloudEvent(events.find((event) => event["detail-type"] === type)));
  const schema = JSON.parse(readFileSync(`docs/schemas/${getVersionedName(type)}.json`, "utf8"));
  const validate = new Ajv2020({ validateFormats: false }).compile(schema);
  validate(JSON.parse(text).data);
  expect(validate.errors).toBeNull();
  expect(parseCloudEvent(text)).toEqual(JSON.parse(text));
  expect(isBadState(parseCloudEvent(text))).toBe(isBadState(type));
});

describe.each(Object.keys(states))("%s", (type) => {
  const fieldNames = rolloutStates[type]?.slice(0, 1);

  it("is announced when its state arises", async () => {
    expect((await runAnnouncement(states[type], "modified", { fieldNames })).types).toEqual([type]);
  });

  it(`is ${isBadState(type) ? "repeated under the same id" : "not repeated"} by a resync`, async () => {
    const first = await runAnnouncement(states[type], "modified", { fieldNames });
    const second = await runAnnouncement(states[type], "resync", { now: START_MS + 1e9 });
    const listDetails = ({ events }) => events.map(({ detail: { observedAt, ...detail } }) => detail);
    expect(listDetails(second)).toEqual(isBadState(type) ? listDetails(first) : []);
  });
});

describe("announce-outcomes", () => {
  const readBlockedEventId = async (object) => (await runAnnouncement(object, "resync")).events[0].detail.id;

  it("announces only the occurrences of the changed fields", async () => {
    const object = buildClaimedBinding([buildCondition("Scheduled", "True"), buildCondition("Dispatching", "True")]);
    expect((await runAnnouncement(object, "modified", { fieldNames: ["dispatching"] })).types).toEqual([
      "Dispatch Resumed",
    ]);
  });

  it.each([
    ["ConfigMap", true],
    ["Secret", false],
  ])("for a %s, quoting the errors of members and overrides is %s", async (kind, isQuoted) => {
    const object = buildRejectedBinding(kind);
    object.status.conditions.push(buildCondition("Rendered", "False", "SyncWorkFailed", { message: "a: hunter2" }));
    object.status.conditions.push(buildCondition("Moving", "True", "ReplacementFailed", { message: "on a: hunter2" }));
    const { events } = await runAnnouncement(object, "modified");
    expect(events.map((event) => [event.detail.reason, JSON.stringify(event).includes("hunter2")])).toEqual([
      ["ReplacementFailed", isQuoted],
      ["RenderFailed", isQuoted],
      ["ApplyFailed", isQuoted],
    ]);
  });

  it("keeps an id when the message or the object's version changes", async () => {
    const id = await readBlockedEventId(buildBlockedBinding());
    const property = fc.asyncProperty(fc.string(), fc.nat(), async (message, generation) => {
      const object = buildBlockedBinding({ message });
      Object.assign(object.metadata, { generation, resourceVersion: String(generation) });
      expect(await readBlockedEventId(object)).toBe(id);
    });
    await fc.assert(property, { seed: 7 });
  });

  it("computes a different id for a later transition, another reason and another object", async () => {
    const recreated = buildBlockedBinding();
    recreated.metadata.uid = "u2";
    const objects = [
      buildBlockedBinding(),
      buildBlockedBinding({ lastTransitionTime: "2030-01-02T00:00:00Z" }),
      buildBlockedBinding({}, "ReplacementFailed"),
      recreated,
    ];
    expect(new Set(await Promise.all(objects.map(readBlockedEventId))).size).toBe(4);
  });

  it.each([
    [
      "Workload Unschedulable",
      buildClaimedBinding([
        buildCondition("Scheduled", "False", "NoClusterFit", { message: `2 ${MISSING_API_REASON}` }),
      ]),
    ],
    ["Dispatch Failed", buildRejectedBinding("Secret", 'failed calling webhook "a.example"')],
    ["Dispatch Failed", buildRejectedBinding("Pod", "error looking up service account default/web")],
  ])("delays %s by two minutes if another object of the release may be missing", async (type, object) => {
    expect(await runAnnouncement(object, "modified")).toMatchObject({ types: [], requeue: { at: START_MS + 120_000 } });
    expect((await runAnnouncement(object, undefined, { now: START_MS + 120_000 })).types).toEqual([type]);
  });

  it("does not announce a binding as unschedulable once no policy claims it", async () => {
    const object = buildClaimedBinding([buildCondition("Scheduled", "False")]);
    object.metadata.labels = {};
    expect((await runAnnouncement(object, "resync")).types).toEqual([]);
  });

  it("delays Eviction Held by two minutes while a replacement is unhealthy", async () => {
    const object = buildBlockedBinding({}, "ReplacementUnhealthy");
    const { types, requeue } = await runAnnouncement(object, "modified");
    expect([types, requeue]).toEqual([["Eviction Started"], { at: START_MS + 120_000 }]);
    expect(await runAnnouncement(object, undefined, { now: requeue.at })).toMatchObject({
      types: ["Eviction Held"],
      requeue: undefined,
    });
  });
});

describe("the paging example", () => {
  const service = load(readFileSync("docs/examples/page-on-held-eviction.yml", "utf8"));
  const { pattern } = service.functions.page.events[0].eventBridge;
  const matchesPattern = (rule, value) =>
    Array.isArray(rule)
      ? rule.includes(value)
      : Object.keys(rule).every((key) => matchesPattern(rule[key], value?.[key]));

  async function runPagingExample(status) {
    const { url, requests } = await startReceiver(() => status);
    vi.stubEnv("PAGER_URL", url).stubEnv("PAGER_ROUTING_KEY", "key");
    const [event] = (await runAnnouncement(buildBlockedBinding({ message: "no cluster can take over" }), "resync"))
      .events;
    await handler(event);
    return { event, requests };
  }

  it("has a rule that matches only Eviction Held", async () => {
    const results = await Promise.all(Object.values(states).map((object) => runAnnouncement(object, "modified")));
    const matching = results.flatMap(({ events }) => events).filter((event) => matchesPattern(pattern, event));
    expect(matching.map((event) => event["detail-type"])).toEqual(["Eviction Held"]);
  });

  it("uses the event's id as dedup_key", async () => {
    const { event, requests } = await runPagingExample(202);
    expect(requests[0].body).toMatchObject({
      dedup_key: event.detail.id,
      payload: { summary: "Deployment default/web cannot move: no cluster can take over", source: "main" },
    });
  });

  it("closes the incident when an event of any type resolves it", async () => {
    const { event, requests } = await runPagingExample(202);
    await handler(addResolves(eventsWithoutState[0], [event.detail.id]));
    expect(requests.slice(1).map(({ body }) => body)).toEqual([
      { routing_key: "key", event_action: "resolve", dedup_key: event.detail.id },
    ]);
  });

  it("throws when the pager fails, so that it is retried", async () => {
    await expect(runPagingExample(503)).rejects.toThrow("503");
  });
});
