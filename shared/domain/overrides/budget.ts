import { OverrideError } from "./errors.ts";

/** A unit is about 100 ns of CPU time. It is counted and not timed, so that every invocation gets the same result. */
const MAX_UNITS = 4_000_000;

const UNIT_COSTS = {
  /** A rule, an overrider or a patch of a policy that selects the object. */
  operation: 40,
  yamlNode: 10,
  container: 10,
  /** A map's entry or a list's item that is copied or compared. */
  entry: 2,
  /** A character of an embedded document or an image name that is parsed. */
  character: 1,
  /** A list's item that an insertion or a removal shifts. */
  shiftedItem: 1 / 64,
};

/** Bounds the CPU time of all overrides of one object for one cluster. */
export class OverrideBudget {
  usedUnits = 0;
  readonly #messagePrefix: string;

  constructor(messagePrefix = "the overrides of this object exceed") {
    this.#messagePrefix = messagePrefix;
  }

  charge(cost: keyof typeof UNIT_COSTS, count: number): void {
    this.chargeUnits(UNIT_COSTS[cost] * count);
  }

  chargeUnits(units: number): void {
    this.usedUnits += units;
    if (this.usedUnits > MAX_UNITS) {
      throw new OverrideError(`${this.#messagePrefix} the processing limit of ${MAX_UNITS} units`);
    }
  }
}
