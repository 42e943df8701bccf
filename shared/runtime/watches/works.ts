import { compact } from "es-toolkit";
import { AUTOSCALER_LABEL } from "../../api/manifest-keys.ts";
import { getBindingId, getWorkBindingRef, getWorkCluster } from "../../api/names.ts";
import { type Work, works } from "../../api/work.ts";
import { hasLegacyMarker } from "../../domain/bindings/suspension.ts";
import { getLeavingState } from "../../domain/bindings/work-state.ts";
import { getManifests } from "../../domain/bindings/works.ts";
import { defineField, defineWatch } from "../watch.ts";

export const suspendedField = defineField("held", ({ spec }: Work) => spec.suspendDispatching || undefined);

export const legacyMarkerField = defineField("marker", (work: Work) => hasLegacyMarker(work) || undefined);

export const autoscalerField = defineField("autoscaler", ({ metadata }: Work) => metadata.labels?.[AUTOSCALER_LABEL]);

/** The leaving states in which a Work is not applied. */
export const inactiveField = defineField("inactive", (work: Work) =>
  getLeavingState(work) === "Pending" ? undefined : getLeavingState(work),
);

/** The cache's key for the Works on `cluster` that wait for other objects there. No binding ID has a space. */
export const getPendingIndexKey = (cluster: string): string => `pending ${cluster}`;

export const workWatch = defineWatch({
  name: "work",
  server: "plane",
  types: [works],
  invalidatesCaches: true,
  cache: {
    isChained: true,
    getIndexKeys: (work) =>
      compact([getBindingId(work), getLeavingState(work) === "Pending" && getPendingIndexKey(getWorkCluster(work))]),
  },
  getOwner: getWorkBindingRef,
  listWatchRequests: (work: Work) =>
    getManifests(work).map(({ apiVersion, kind }) => ({
      watch: "member",
      cluster: getWorkCluster(work),
      apiVersion,
      kind,
    })),
});
