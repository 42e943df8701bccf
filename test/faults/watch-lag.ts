import { Transform } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { FaultInjector } from "./fault-injector.ts";

const MIN_LAG_MS = 100;
const MAX_LAG_MS = 5000;
/** A watch keeps one lag, or none, for this long. */
const LAG_PERIOD_MS = 3000;

/** Delays one watch's chunks, and keeps their order. */
export function createLagStream(injector: FaultInjector): Transform {
  let [lagMs, periodEndsAt] = [0, 0];
  let lastDelivery: Promise<unknown> = Promise.resolve();
  return new Transform({
    transform(chunk, _encoding, callback) {
      if (Date.now() >= periodEndsAt) {
        lagMs = injector.shouldInject("watch lag") ? injector.random.drawInteger(MIN_LAG_MS, MAX_LAG_MS) : 0;
        periodEndsAt = Date.now() + LAG_PERIOD_MS;
      }
      lastDelivery = Promise.all([lastDelivery, lagMs && sleep(lagMs)]).then(() => this.push(chunk));
      callback();
    },
    flush: (callback) => void lastDelivery.then(() => callback()),
  });
}
