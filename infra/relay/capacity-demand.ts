import type { Binding } from "../../shared/api/binding.ts";
import { getObjectKey } from "../../shared/api/meta.ts";
import type { Settings } from "../../shared/api/settings.ts";
import {
  type CollectionDemand,
  computeCollectionTime,
  recordAllocationChange,
  recordCollection,
} from "../../shared/domain/clusters/collection-schedule.ts";
import { capacityDemandField, targetsField } from "../../shared/runtime/watches/bindings.ts";
import { ignoreErrors } from "./digests.ts";
import type { ObservedChange } from "./tracker.ts";

/** Follows one control plane's bindings, to collect its members' capacity only as often as scheduling needs it. */
export class CapacityDemand {
  readonly #settings: Settings;
  /** The keys of the bindings whose placement depends on capacity, and of those among them that await it. */
  readonly #dependentKeys = new Set<string>();
  readonly #awaitingKeys = new Set<string>();
  #demand: CollectionDemand = { collectedAt: Date.now() };

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  recordBinding({ type, parts, ref, object }: ObservedChange): void {
    const key = getObjectKey(ref);
    const state = object && ignoreErrors(() => capacityDemandField.read(object as Binding));
    if (state) this.#dependentKeys.add(key);
    else this.#dependentKeys.delete(key);
    if (state !== "Awaiting") this.#awaitingKeys.delete(key);
    else if (!this.#awaitingKeys.has(key)) {
      this.#awaitingKeys.add(key);
      this.#demand.awaitingSince = Date.now();
    }
    if (this.#awaitingKeys.size === 0) this.#demand.awaitingSince = undefined;
    // Any workload takes or frees the capacity that the dependent ones are scheduled by.
    if (type !== "resync" && parts.includes(targetsField.name)) this.requestCollection();
  }

  /** It has no effect unless a binding depends on capacity. */
  requestCollection(): void {
    if (this.#dependentKeys.size > 0) this.#demand = recordAllocationChange(this.#demand, Date.now());
  }

  /** Whether a collection is due within `toleranceMs`. If so, it is recorded as made. */
  takeCollection(toleranceMs: number): boolean {
    const now = Date.now();
    const isDue = computeCollectionTime(this.#demand, this.#settings) < now + toleranceMs;
    if (isDue) this.#demand = recordCollection(this.#demand, this.#settings, now);
    return isDue;
  }
}
