import { leases } from "../api/builtin.ts";
import type { KubeObject } from "../api/meta.ts";
import { evictionLease, evictionThrottleRecord } from "../domain/eviction/throttle.ts";
import { defineField, defineWatch, type Watch, type WatchedField } from "../runtime/watch.ts";
import { bindingWatch, retainedField } from "../runtime/watches/bindings.ts";
import { clusterWatch, readyField } from "../runtime/watches/clusters.ts";
import { etcdPlacementWatch } from "../runtime/watches/etcd-placements.ts";
import { rolloutWatch } from "../runtime/watches/rollouts.ts";
import { listBindingOccurrences } from "./binding.ts";
import { listClusterOccurrences, listEtcdOccurrences, listThrottleOccurrences } from "./fleet.ts";
import type { Occurrence } from "./occurrence.ts";
import { haltedField, listRolloutOccurrences, rolloutProgressFields } from "./rollout.ts";
import {
  availableField,
  badStatesField,
  dispatchingField,
  evictionFinishedField,
  evictionStartedField,
  notReadyField,
  placedField,
  rolledOutField,
  scheduledField,
} from "./watched-fields.ts";

/** A watch, its fields from which outcomes are derived, and the function that derives them from a valid object. */
export interface Origin<T extends KubeObject = KubeObject> {
  /** The step of `announce-outcomes` for this watch. */
  step: "binding" | "rollout" | "cluster" | "brake" | "etcd-placement";
  watch: Watch<T>;
  fields: readonly WatchedField<NoInfer<T>>[];
  /** The item of `fields` that has a value during a bad state, and changes when one ends. */
  badStateField: WatchedField<NoInfer<T>>;
  /** The fields for which an added or resynced object is read. By default, `fields`. */
  resyncFields?: readonly WatchedField<NoInfer<T>>[];
  listOccurrences(object: T): Occurrence[];
}

const throttleField = defineField("brake", (lease: KubeObject) => evictionThrottleRecord.read(lease)?.state);

const throttleWatch = defineWatch({
  name: "brake",
  server: "plane",
  types: [leases],
  getNamespace: () => evictionLease.namespace,
  isIgnored: ({ metadata }) => metadata.name !== evictionLease.name,
  inline: true,
});

const defineOrigin = <T extends KubeObject>(origin: Origin<T>): Origin => origin;

/** Shared by the function `announce-outcomes` and the command `flotilla events`. */
export const origins: readonly Origin[] = [
  defineOrigin({
    step: "binding",
    watch: bindingWatch,
    fields: [
      scheduledField,
      placedField,
      badStatesField,
      rolledOutField,
      evictionStartedField,
      evictionFinishedField,
      retainedField,
      dispatchingField,
    ],
    badStateField: badStatesField,
    listOccurrences: listBindingOccurrences,
  }),
  defineOrigin({
    step: "rollout",
    watch: rolloutWatch,
    fields: [...rolloutProgressFields, haltedField],
    badStateField: haltedField,
    resyncFields: [haltedField],
    listOccurrences: (rollout) => [...listRolloutOccurrences(rollout)],
  }),
  defineOrigin({
    step: "cluster",
    watch: clusterWatch,
    fields: [readyField, notReadyField],
    badStateField: notReadyField,
    listOccurrences: listClusterOccurrences,
  }),
  defineOrigin({
    step: "brake",
    watch: throttleWatch,
    fields: [throttleField],
    badStateField: throttleField,
    listOccurrences: listThrottleOccurrences,
  }),
  defineOrigin({
    step: "etcd-placement",
    watch: etcdPlacementWatch,
    fields: [availableField],
    badStateField: availableField,
    listOccurrences: listEtcdOccurrences,
  }),
];
