import { getReportedHealth, isWorkServing } from "../../../shared/domain/bindings/works.ts";
import { computeWorkStatus } from "../../../shared/domain/members/work-status.ts";
import { getWorkHealthCause } from "../../../shared/domain/status/health-cause.ts";
import { buildWork } from "../../support/objects.ts";

/** An object at generation 2. `type` is `apiVersion kind`. */
export function buildTypedObject(type: string, spec: object = {}, status?: object) {
  const [apiVersion, kind] = type.split(" ");
  return { apiVersion, kind, metadata: { namespace: "default", name: "web", generation: 2 }, spec, status };
}

/** The Work of `live`, as `reflect-status` leaves it and the API server stores it. */
export function buildReflectedWork(interpreter, live, clusterName = "a") {
  const { status, ...manifest } = { ...live, metadata: { namespace: "default", name: "web" } };
  const work = buildWork(clusterName, manifest, { metadata: { generation: 1 } });
  const workStatus = computeWorkStatus(interpreter, work, [{ manifest, live, isSynced: true }], 0);
  return JSON.parse(JSON.stringify({ ...work, status: workStatus }));
}

/** `Healthy`, `Healthy, not serving`, or the health and its cause, from the Work of `live` alone. */
export function summarizeHealth(interpreter, live): string {
  const work = buildReflectedWork(interpreter, live);
  const [health, cause] = [getReportedHealth(work), getWorkHealthCause(interpreter, work)];
  if (cause) return `${health}: ${cause.message}`;
  return isWorkServing(interpreter, work) ? health : `${health}, not serving`;
}
