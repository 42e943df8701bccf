/** The custom kind `Pool`, whose replica count is `spec.size`, and scripts for it. */

import { mapValues } from "es-toolkit";
import { interpreterCustomizations } from "../../shared/api/interpreters.ts";
import { buildDefinition, buildNamespacedName, buildObject, buildPolicy } from "./objects.ts";

export const pools = { apiVersion: "example.com/v1", kind: "Pool", plural: "pools", namespaced: true };
export const POOL = buildNamespacedName("main");
export const POOL_BINDING = buildNamespacedName("main-pool");
export const SCALE = { specReplicasPath: ".spec.size", statusReplicasPath: ".status.size" };

export const SIZE_SCRIPTS = {
  replicaResource: "function GetReplicas(pool) return pool.spec.size end",
  replicaRevision: "function ReviseReplica(pool, size) pool.spec.size = size return pool end",
};
export const HEALTH_SCRIPTS = {
  healthInterpretation: `function InterpretHealth(pool) return (pool.status or {}).phase == "Running" end`,
};
export const STATUS_SCRIPTS = {
  statusReflection: "function ReflectStatus(pool) return { ready = (pool.status or {}).ready or 0 } end",
  statusAggregation: `function AggregateStatus(pool, items)
    pool.status = { ready = 0 }
    for _, item in ipairs(items or {}) do pool.status.ready = pool.status.ready + (item.status or {ready = 0}).ready end
    return pool
  end`,
};
export const DEPENDENCY_SCRIPTS = {
  dependencyInterpretation: "function GetDependencies(pool) return pool.spec.needs end",
};

export function buildPoolDefinition(scale?: object) {
  return buildDefinition("Pool", { subresources: { status: {}, scale } });
}

export function buildPool(spec: object = { size: 6 }) {
  return buildObject(pools.apiVersion, pools.kind, POOL, { spec });
}

export function buildPoolPolicy(spec: object, annotations?: object) {
  const resourceSelectors = [{ apiVersion: pools.apiVersion, kind: pools.kind }];
  return buildPolicy(POOL.name, { metadata: { annotations }, spec: { resourceSelectors, ...spec } });
}

/** `scripts` is keyed by the fields of `spec.customizations`. */
export function buildCustomization(scripts: object, { apiVersion, kind } = pools, name = "pool") {
  const customizations = mapValues(scripts, (luaScript) => luaScript && { luaScript });
  const spec = { target: { apiVersion, kind }, customizations };
  return buildObject(interpreterCustomizations.apiVersion, interpreterCustomizations.kind, { name }, { spec });
}
