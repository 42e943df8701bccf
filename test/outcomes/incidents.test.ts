import { setImmediate as nextTurn } from "node:timers/promises";
import * as fc from "fast-check";
import { describe, expect, it, vi } from "vitest";
import { IncidentTable } from "../../docs/examples/incident-table.ts";
import { announceOutcomes } from "../../functions/announce-outcomes/index.ts";
import { PlaneAnnouncer } from "../../infra/entrypoints/process/plane-announcer.ts";
import { assembleWatch } from "../../infra/relay/assemble-watches.ts";
import { Tracker } from "../../infra/relay/tracker.ts";
import { POLICY_ID_LABEL } from "../../shared/api/keys.ts";
import { getTaskKey, mergeTasks } from "../../shared/api/messages/task.ts";
import { defaultSettings } from "../../shared/api/settings.ts";
import { ApiError } from "../../shared/kube/transport/errors.ts";
import { buildPlaneRemoved } from "../../shared/outcomes/build-event.ts";
import { buildRecord, getRecordName, recordWatches } from "../../shared/outcomes/incident-record.ts";
import { ENDED_RETENTION_MS } from "../../shared/outcomes/incidents.ts";
import { buildCloudEvent, isBadState, parseCloudEvent } from "../../shared/outcomes/index.ts";
import { buildTasks } from "../../shared/runtime/routing.ts";
import { bindingWatch } from "../../shared/runtime/watches/bindings.ts";
import { buildBinding } from "../support/objects.ts";
import { createObjectStore } from "./object-store.ts";

const SINCE = "2030-01-01T00:00:00Z";
const buildCondition = (type, status, reason) => ({ type, status, reason, lastTransitionTime: SINCE });
const scheduled = buildCondition("Scheduled", "True", "Success");
const unschedulable = buildCondition("Scheduled", "False", "NoClusterFit");
const BAD_CONDITIONS = [
  unschedulable,
  buildCondition("Scheduled", "False", "Unschedulable"),
  buildCondition("Stranded", "True", "NoTaintPolicy"),
  buildCondition("Moving", "True", "NoReplacement"),
  buildCondition("Moving", "True", "ReplacementFailed"),
  buildCondition("Dispatching", "False", "SuspendDispatching"),
  buildCondition("Healthy", "False", "Degraded"),
  buildCondition("Rendered", "False", "SyncWorkFailed"),
];

/** The relay's trackers and `announce-outcomes` for one binding. The test controls each task and request. */
class Simulation {
  tasks = [];
  timers = [];
  events = [];
  pendingRequests = [];
  requestCount = 0;
  now = Date.parse(SINCE);
  log = { warn: vi.fn() };
  #uidCount = 0;
  #trackers;
  store = createObjectStore({
    beforeRequest: () => {
      this.requestCount++;
      return new Promise((resolve) => this.pendingRequests.push(resolve));
    },
    onWrite: (object, isDeleted) => this.#route(object, (tracker) => tracker.recordWatchEvent(object, isDeleted)),
  });

  constructor() {
    this.restartRelay();
  }

  #route(object, track) {
    const watch = object.kind === "Lease" ? recordWatches[0] : bindingWatch;
    for (const change of this.#trackers ? track(this.#trackers.get(watch)) : []) {
      this.tasks.push(...buildTasks(announceOutcomes, { ...change, watch: watch.name, observedAt: this.now++ }));
    }
  }

  stopRelay() {
    this.#trackers = undefined;
  }

  restartRelay() {
    const createTracker = (watch) => new Tracker(assembleWatch(watch), watch.types[0], defaultSettings, () => () => {});
    this.#trackers = new Map([bindingWatch, recordWatches[0]].map((watch) => [watch, createTracker(watch)]));
    for (const object of this.store.objects.values())
      this.#route(object, (tracker) => tracker.recordListedObject(object, true));
  }

  setConditions(conditions) {
    const uid = `uid-${this.#uidCount}`;
    const spec = { clusters: [{ name: "a" }], resource: { uid: `template-${uid}` } };
    const status = { conditions, schedulerObservedGeneration: 1 };
    this.store.putObject(
      buildBinding("web", { metadata: { uid, generation: 1, labels: { [POLICY_ID_LABEL]: "p1" } }, spec, status }),
    );
  }

  deleteBinding() {
    this.#uidCount++;
    this.store.deleteObject(buildBinding("web"));
  }

  async runTask(task, isOutputLost = false) {
    const { kube } = this.store;
    const output = [];
    const context = {
      name: "main",
      kube,
      log: this.log,
      now: () => this.now++,
      readObject: async (type) => task.object ?? kube.get(type, task.ref),
      publish: (event) => output.push(event),
    };
    try {
      const requeue = await announceOutcomes.steps[task.step](task, context);
      if (isOutputLost) return;
      this.events.push(...output);
      if (requeue) this.timers.push({ ...task, hints: undefined, object: undefined });
    } catch (error) {
      if (error.status !== 409) throw error;
      this.tasks.push({ ...task, object: undefined });
    }
  }

  async drainTasks() {
    await nextTurn();
    while (this.tasks.length + this.pendingRequests.length > 0) {
      if (this.pendingRequests.length > 0) this.pendingRequests.shift()();
      else void this.runTask(this.tasks.shift());
      await nextTurn();
    }
  }

  /** Returns the events that `change` causes, as [type, the types that it resolves]. */
  async listEventsAfter(change) {
    const start = this.events.length;
    change();
    await this.drainTasks();
    const getType = (id) => this.events.find(({ detail }) => detail.id === id)["detail-type"];
    return this.events
      .slice(start)
      .map((event) => [event["detail-type"], ...(event.detail.resolves ?? []).map(getType)]);
  }

  async expireIncidents() {
    this.now += ENDED_RETENTION_MS;
    this.tasks.push(...this.timers.splice(0));
    await this.drainTasks();
  }
}

async function startUnschedulable() {
  const simulation = new Simulation();
  await simulation.listEventsAfter(() => simulation.setConditions([unschedulable]));
  return simulation;
}

describe("the end of Workload Unschedulable", () => {
  it.each([
    ["recovery", (simulation) => simulation.setConditions([scheduled]), "Workload Scheduled"],
    ["another reason", (simulation) => simulation.setConditions([BAD_CONDITIONS[1]]), "Workload Unschedulable"],
    ["the condition's removal", (simulation) => simulation.setConditions([]), "Problem Resolved"],
    ["deletion", (simulation) => simulation.deleteBinding(), "Workload Deleted"],
  ])("by %s is one event", async (_cause, change, type) => {
    const simulation = await startUnschedulable();
    expect(await simulation.listEventsAfter(() => change(simulation))).toEqual([[type, "Workload Unschedulable"]]);
  });

  it.each([
    ["recovery", (simulation) => simulation.setConditions([scheduled]), "Workload Scheduled"],
    ["deletion", (simulation) => simulation.deleteBinding(), "Problem Resolved"],
  ])("by %s while Flotilla is stopped is announced at the next start", async (_cause, change, type) => {
    const simulation = await startUnschedulable();
    simulation.stopRelay();
    change(simulation);
    expect(await simulation.listEventsAfter(() => simulation.restartRelay())).toEqual([
      [type, "Workload Unschedulable"],
    ]);
  });

  it("is repeated once, and its record is then deleted", async () => {
    const simulation = await startUnschedulable();
    await simulation.listEventsAfter(() => simulation.setConditions([scheduled]));
    const [{ detail }] = simulation.events.splice(0);
    await simulation.expireIncidents();
    expect(simulation.events).toMatchObject([{ "detail-type": "Problem Resolved", detail: { resolves: [detail.id] } }]);
    expect([...simulation.store.objects.values()].map(({ kind }) => kind)).toEqual(["ResourceBinding"]);
  });

  it("is listed by a duplicate of the event that reported it", async () => {
    const simulation = await startUnschedulable();
    const events = await simulation.listEventsAfter(() => {
      simulation.setConditions([scheduled]);
      simulation.tasks.push(...simulation.tasks);
    });
    expect(events).toEqual(Array(2).fill(["Workload Scheduled", "Workload Unschedulable"]));
  });
});

it("makes no request for an ordinary delivery", async () => {
  const simulation = new Simulation();
  await simulation.listEventsAfter(() => simulation.setConditions([]));
  const rolledOut = { ...buildCondition("BecameReady", "True", "Ready"), message: "Generation 2 of the template" };
  const events = await simulation.listEventsAfter(() => {
    simulation.setConditions([scheduled]);
    simulation.setConditions([scheduled, buildCondition("Healthy", "Unknown", "Progressing")]);
    simulation.setConditions([scheduled, rolledOut]);
    expect(simulation.tasks).toHaveLength(2);
  });
  expect([events, simulation.requestCount]).toEqual([[["Workload Scheduled"], ["Workload Ready"]], 0]);
});

it("announces a bad state although its record is forbidden", async () => {
  const simulation = new Simulation();
  simulation.store.kube.create = () => Promise.reject(new ApiError("POST", 403));
  const events = await simulation.listEventsAfter(() => simulation.setConditions([unschedulable]));
  expect(events).toEqual([["Workload Unschedulable"]]);
  expect(simulation.log.warn).toHaveBeenCalledOnce();
});

describe("under lost, duplicated, merged, reordered and concurrent tasks, and restarts", () => {
  const conditionsArbitrary = fc.uniqueArray(fc.constantFrom(scheduled, ...BAD_CONDITIONS), {
    selector: ({ type }) => type,
    maxLength: 3,
  });
  const takeItem = (items, index) => items.splice(index % items.length, 1)[0];
  const buildTaskAction = (action) => (simulation, index) =>
    simulation.tasks.length > 0 && void action(simulation, takeItem(simulation.tasks, index));
  const actions = {
    setConditions: (simulation, _index, conditions) => simulation.setConditions(conditions),
    deleteBinding: (simulation) => simulation.deleteBinding(),
    stopRelay: (simulation) => simulation.stopRelay(),
    restartRelay: (simulation) => simulation.restartRelay(),
    drainTasks: (simulation) => simulation.drainTasks(),
    answerRequest: ({ pendingRequests }, index) => takeItem(pendingRequests, index)?.(),
    startTask: buildTaskAction((simulation, task) => simulation.runTask(task)),
    loseOutput: buildTaskAction((simulation, task) => simulation.runTask(task, true)),
    loseTask: buildTaskAction(() => {}),
    duplicateTask: buildTaskAction(({ tasks }, task) => tasks.push(task, task)),
    mergeTasks: buildTaskAction(({ tasks }, task) => {
      const index = tasks.findIndex((other) => getTaskKey(other) === getTaskKey(task));
      tasks.push(index < 0 ? task : mergeTasks(task, takeItem(tasks, index)));
    }),
  };
  const frequentNames = ["setConditions", "startTask", "answerRequest"];
  const nameArbitrary = fc.constantFrom(...Object.keys(actions), ...frequentNames, ...frequentNames);
  const historyArbitrary = fc.array(fc.tuple(nameArbitrary, fc.nat(9), conditionsArbitrary), {
    minLength: 40,
    maxLength: 80,
  });

  it("the example's table contains exactly the remaining bad states, in any delivery order", async () => {
    let resolvedCount = 0;
    const finalArbitrary = fc.oneof(fc.constant(undefined), fc.constant([scheduled]), conditionsArbitrary);
    const property = fc.asyncProperty(historyArbitrary, finalArbitrary, fc.nat(), async (history, final, seed) => {
      const simulation = new Simulation();
      for (const [name, index, conditions] of history) {
        await actions[name](simulation, index, conditions);
        await nextTurn();
      }
      if (final) simulation.setConditions(final);
      else simulation.deleteBinding();
      // The first resync ends what was missed, and the second replaces timers that were lost.
      for (const _ of [1, 2]) {
        simulation.restartRelay();
        await simulation.drainTasks();
        await simulation.expireIncidents();
      }

      const events = simulation.events.map((event) => parseCloudEvent(JSON.stringify(buildCloudEvent(event))));
      const doubled = [...events, ...events];
      const [shuffled] = await fc.sample(fc.shuffledSubarray(doubled, { minLength: doubled.length }), {
        seed,
        numRuns: 1,
      });
      const table = new IncidentTable();
      for (const event of shuffled) table.applyEvent(event);
      const expectedCount = final?.filter((condition) => condition !== scheduled).length ?? 0;
      expect(table.listOpenIncidents()).toHaveLength(expectedCount);
      if (expectedCount > 0) return;
      // A consumer that only adds and removes ids, in the order of publication.
      const openIds = new Set();
      for (const event of events) {
        for (const id of event.data.resolves ?? []) resolvedCount += Number(openIds.delete(id));
        if (isBadState(event)) openIds.add(event.id);
      }
      expect([openIds.size, simulation.store.objects.size]).toEqual([0, final ? 1 : 0]);
    });
    await fc.assert(property, { seed: 15, numRuns: 100 });
    expect(resolvedCount).toBeGreaterThan(100);
  }, 120_000);
});

describe("the removal of a control plane", () => {
  it("resolves the open incidents of its own records, and is repeated", () => {
    vi.useFakeTimers();
    const events = [];
    const announcer = new PlaneAnnouncer(async (batch) => void events.push(...batch), console);
    const owner = { apiVersion: "flotilla.dev/v1alpha1", kind: "EtcdPlacement", namespace: "default", name: "etcd" };
    for (const name of ["east", "west"]) {
      const ref = getRecordName("host", name, owner);
      const incidents = [{ id: name }, { id: "ended", endedAt: 1 }].map((fields) => ({
        type: "",
        subject: owner,
        ...fields,
      }));
      const object = buildRecord("host", ref, owner, incidents);
      announcer.trackRecords([{ detail: { controlPlane: "east", watch: "host-incidents", ref, owner, object } }]);
    }
    announcer.onRemoved("east");
    return vi.runAllTimersAsync().then(() => {
      vi.useRealTimers();
      expect(events.map(({ detail }) => [detail.id, detail.resolves])).toEqual(
        Array(2).fill([events[0].detail.id, ["east"]]),
      );
    });
  });

  it("splits many ids into events that fit EventBridge's limit", () => {
    const ids = Array.from({ length: 20_001 }, (_, index) => String(index).padStart(16, "0"));
    const events = buildPlaneRemoved("east", ids, 0);
    expect(events.flatMap(({ detail }) => detail.resolves).sort()).toEqual(ids);
    expect(new Set(events.map(({ detail }) => detail.id)).size).toBe(events.length);
    expect(Math.max(...events.map((event) => JSON.stringify(event).length))).toBeLessThan(256 * 1024);
  });
});
