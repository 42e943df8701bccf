import { difference } from "es-toolkit";
import { describe, expect, it, vi } from "vitest";
import { catalog } from "../../functions/catalog.ts";
import { changeSchema } from "../../shared/api/messages/change.ts";
import { taskSchema } from "../../shared/api/messages/task.ts";
import { buildTasks } from "../../shared/runtime/routing.ts";
import release from "./fixtures/release-0.1.0.json" with { type: "json" };
import { collectSurfaces } from "./surfaces/index.ts";
import { annotationRecords } from "./surfaces/records.ts";

vi.mock(import("../../shared/api/records.ts"), { spy: true });

/** Entries of release 0.1.0 that were replaced or removed, by surface. */
const REMOVED_ENTRIES: Record<string, string[]> = {
  watches: ["binding.stranded"],
  // Each value of the dimension `function` was billed as three more metrics.
  embeddedMetrics: [
    "FailedTasks in Count by service,function",
    "TaskDuration in Milliseconds by service,function",
    "Tasks in Count by service,function",
    "field function",
  ],
  rulePatterns: [
    // Replaced by the parts `badStates`, `evictionStarted` and `evictionFinished`.
    "announce-outcomes: binding.evictions added,modified,resync",
    "announce-outcomes: binding.stranded added,modified,resync",
    // The entry for every deleted binding covers `deleted`.
    "bind-dependencies: binding.targets deleted,resync",
    // Replaced by the part `cascading`.
    "collect-garbage: template.terminating added,modified,resync",
    // One trigger now has both types.
    "collect-garbage: work.* added",
    "collect-garbage: work.* resync",
  ],
  // The stack sets these on its own Lambdas, which now have a group and a queue for each group.
  environmentVariables: ["FLOTILLA_FUNCTION", "FLOTILLA_QUEUE_URL"],
  // A deletion mark that has no `at` is evaluated again.
  recordKeys: ["flotilla.dev/released-works $[].replacedAt"],
  // `InvalidPolicy` replaced the Event reason `UnknownField`. The others were never stored or printed.
  typesAndReasons: [
    "ChangeMessageVisibility",
    "DeleteMessage",
    "GetQueueAttributes",
    "OldCopyUnhealthy",
    "QueuePolicy",
    "ReceiveMessage",
    "ReplacementHealthy",
    "SendMessage",
    "UndeliveredPolicy",
    "UnknownField",
  ],
};

/** Library exports that the manual of release 0.1.0 did not show. Their keys are still compared. */
const RENAMED_EXPORTS = new Map([
  ["outcomeJsonSchema", "buildOutcomeJsonSchema"],
  ["toCloudEvent", "buildCloudEvent"],
  ["versionedName", "getVersionedName"],
  ["Verdict", "FilterResult"],
  ["Visit", "ScheduleUpdate"],
  ["VisitSettings", "ScheduleSettings"],
]);

function applyExportRenames(entry: string): string {
  return entry.replace(/(?<=^|^flotilla\/events )\w+/g, (name) => RENAMED_EXPORTS.get(name) ?? name);
}

function isRemovedRecordKey(annotationKey: string, name: string): boolean {
  return REMOVED_ENTRIES.recordKeys?.includes(`${annotationKey} $[].${name}`) ?? false;
}

const surfaces = await collectSurfaces();

// Update the snapshot for an addition. A removed or changed entry needs a migration and a note in CHANGELOG.md.
it("produces the names in the snapshot", async () => {
  await expect(`${JSON.stringify(surfaces, null, 2)}\n`).toMatchFileSnapshot("fixtures/current.json");
});

// The fixture is the output of that release's code. Never edit it.
describe("release 0.1.0", () => {
  it.each(Object.entries(release.surfaces))("has no %s that are missing now", (name, entries) => {
    expect(difference(entries.map(applyExportRenames), surfaces[name] ?? [])).toEqual(REMOVED_ENTRIES[name] ?? []);
  });

  it("queued tasks that parse with every key", () => {
    const tasks = Object.values(release.tasks).flat();
    expect(tasks.map((task) => taskSchema.parse(task))).toEqual(tasks);
  });

  it("published change events that parse with every key", () => {
    const changes = release.changes.map(({ change }) => change);
    expect(changes.map((change) => changeSchema.parse(change))).toEqual(changes);
  });

  it("published change events that still reach the same functions", () => {
    const unrouted = release.changes.flatMap(({ change, functions }) => {
      const receivers = catalog.filter((fn) => buildTasks(fn, changeSchema.parse(change)).length > 0);
      return difference(
        functions,
        receivers.map((fn) => fn.name),
      ).map((name) => `${name}: ${change.watch} ${change.type}`);
    });
    // These events lack the part `cascading`. The relay's first list after the upgrade publishes it.
    expect(unrouted).toEqual(["added", "modified", "resync"].map((type) => `collect-garbage: template ${type}`));
  });

  it.each(release.annotations)("wrote a value of $key that is read with every key", ({ key, text }) => {
    const object = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a", annotations: { [key]: text } } };
    const values = annotationRecords.filter((record) => record.key === key).map((record) => record.read(object));
    const expected = JSON.parse(text, (name, value) => (isRemovedRecordKey(key, name) ? undefined : value));
    expect(values).toContainEqual(expected);
  });
});
