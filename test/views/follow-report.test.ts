import { range } from "es-toolkit";
import { expect, it, vi } from "vitest";
import { resourceBindings } from "../../shared/api/binding.ts";
import { formatTimestamp } from "../../shared/api/meta.ts";
import { followReport } from "../../shared/views/status/follow-report.ts";
import { buildBinding } from "../support/objects.ts";
import { createRecordingPlane, silentReporter } from "./recording-plane.ts";

const buildStoredBinding = (name: string, changes = {}, uid = name) =>
  buildBinding(name, { metadata: { uid }, ...changes });

function startFollowing() {
  vi.useFakeTimers({ now: 0 });
  const listeners = new Map();
  const onChange = vi.fn();
  const { plane, exchanges } = createRecordingPlane([]);
  const getReport = followReport(plane, undefined, {
    startWatch: async (_plane, _watch, type, _namespace, listener) => void listeners.set(type, listener),
    onChange,
    reporter: silentReporter,
  });
  const finishLists = () => {
    for (const listener of listeners.values()) listener.onReady();
  };
  return { getReport, exchanges, onChange, finishLists, bindingListener: listeners.get(resourceBindings) };
}

it("signals one change for the initial lists", () => {
  const { getReport, onChange, finishLists, bindingListener } = startFollowing();
  for (const index of range(5)) bindingListener.onObject(buildStoredBinding(`app-${index}`));
  expect(getReport()).toBeUndefined();
  finishLists();
  expect(onChange).toHaveBeenCalledOnce();
  expect(getReport().workloads).toHaveLength(5);
});

it("neither validates nor evaluates a binding again when another one changes", () => {
  const { getReport, finishLists, bindingListener } = startFollowing();
  const unchanged = buildStoredBinding("db");
  const { spec } = unchanged;
  const getSpec = vi.fn(() => spec);
  bindingListener.onObject(Object.defineProperty(unchanged, "spec", { get: getSpec }));
  bindingListener.onObject(buildStoredBinding("web"));
  finishLists();
  getReport();
  expect(getSpec).toHaveBeenCalled();
  getSpec.mockClear();

  bindingListener.onObject(buildStoredBinding("web", { spec: { clusters: [{ name: "a", replicas: 2 }] } }));
  expect(getReport().workloads.map(({ clusters }) => clusters)).toEqual([{}, { a: 2 }]);
  expect(getSpec).not.toHaveBeenCalled();
});

it("keeps a re-created binding when a relist reports the deletion of its predecessor last", () => {
  const { getReport, finishLists, bindingListener } = startFollowing();
  finishLists();
  for (const uid of ["old", "new"]) bindingListener.onObject(buildStoredBinding("web", {}, uid));
  bindingListener.onDelete("old");
  expect(getReport().workloads).toHaveLength(1);
  bindingListener.onDelete("new");
  expect(getReport().workloads).toEqual([]);
});

it("reports an unchanged migration as Held once its grace period has ended", () => {
  const { getReport, finishLists, bindingListener } = startFollowing();
  const moving = {
    type: "Moving",
    status: "True",
    reason: "ReplacementUnhealthy",
    lastTransitionTime: formatTimestamp(0),
  };
  bindingListener.onObject(buildStoredBinding("web", { status: { conditions: [moving] } }));
  finishLists();
  const listIssueTypes = () => getReport().attention.map(({ concern }) => concern);
  expect(listIssueTypes()).toContain("Moving");
  vi.setSystemTime(120_000);
  expect(listIssueTypes()).toContain("Held");
});

it("reads the Works of a waiting binding less often, until a migrating binding changes", async () => {
  const { exchanges, finishLists, bindingListener } = startFollowing();
  const status = { conditions: [{ type: "Moving", status: "True", reason: "AwaitingWorkload" }] };
  const countPolls = async (durationMs: number) => {
    await vi.advanceTimersByTimeAsync(durationMs);
    return exchanges.splice(0).filter(({ url }) => url.pathname.endsWith("/works")).length;
  };
  bindingListener.onObject(buildStoredBinding("web", { status }));
  finishLists();
  // At 0, 4, 12, 28, 58 and 88 s.
  expect(await countPolls(100_000)).toBe(6);

  bindingListener.onObject(buildStoredBinding("db"));
  expect(await countPolls(2000)).toBe(0);
  bindingListener.onObject(buildStoredBinding("db", { status }));
  expect(await countPolls(2000)).toBe(1);
  bindingListener.onObject(buildStoredBinding("db"));
  expect(await countPolls(1000)).toBe(1);
});
