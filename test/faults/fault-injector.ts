import { Random } from "./random.ts";

/** The probability of each fault per event, request, write, invocation or period of a watch. */
const FAULT_PROBABILITIES = {
  "event dropped": 0.03,
  "message duplicated": 0.12,
  "message delayed": 0.15,
  "entry rejected by PutEvents": 0.08,
  "partial task batch failure": 0.05,
  "cold invocation": 0.2,
  "slow request": 0.04,
  "slow write": 0.15,
  "409": 0.03,
  "429": 0.01,
  "500": 0.01,
  "response lost": 0.03,
  "crash after a write": 0.05,
  "watch lag": 0,
};

export type Fault = keyof typeof FAULT_PROBABILITIES;
export type FaultProbabilities = Partial<Record<Fault, number>>;

/** Decides when to inject each fault, and counts the injected faults. */
export class FaultInjector {
  readonly counts = new Map<string, number>();
  random = new Random(0);
  #probabilities: FaultProbabilities = {};

  enableFaults(random: Random, overrides: FaultProbabilities): void {
    this.random = random;
    this.#probabilities = { ...FAULT_PROBABILITIES, ...overrides };
  }

  disableFaults(): void {
    this.#probabilities = {};
  }

  shouldInject(fault: Fault): boolean {
    const isInjected = this.random.drawBoolean(this.#probabilities[fault] ?? 0);
    if (isInjected) this.incrementCount(fault);
    return isInjected;
  }

  incrementCount(counterName: string, increment = 1): void {
    this.counts.set(counterName, this.getCount(counterName) + increment);
  }

  getCount(counterName: string): number {
    return this.counts.get(counterName) ?? 0;
  }
}
