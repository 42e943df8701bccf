import { getHeapStatistics } from "node:v8";
import { Semaphore } from "es-toolkit";
import { IdleSockets } from "./idle-sockets.ts";
import {
  BINDING_POOL_SHARE,
  LARGE_RESPONSE_BYTES,
  MAX_IDLE_SOCKETS,
  MAX_LARGE_TASKS,
  MAX_POOL_BYTES,
  SOLE_PLANE_HEAP_SHARE,
} from "./limits.ts";
import { MemoryPool } from "./memory-pool.ts";
import { ResponseBuffer } from "./response-buffer.ts";
import { ScriptBudget } from "./script-budget.ts";
import { TurnQueue } from "./turn-queue.ts";

/** A plane counts as contending for the event loop for this long after its last turn. */
const CONTENTION_WINDOW_MS = 1000;

const openBudgets = new Set<PlaneBudget>();

const SOLE_PLANE_POOL_BYTES = Math.max(2 * MAX_POOL_BYTES, getHeapStatistics().heap_size_limit * SOLE_PLANE_HEAP_SHARE);

export const getMaxPoolBytes = (): number => (openBudgets.size > 1 ? MAX_POOL_BYTES : SOLE_PLANE_POOL_BYTES);

export const getMaxBindingBytes = (): number => getMaxPoolBytes() * BINDING_POOL_SHARE;

/** One control plane's share of the process's memory and event loop. Its members' responses count against it. */
export class PlaneBudget {
  readonly responseBuffer = new ResponseBuffer();
  readonly scripts = new ScriptBudget();
  readonly largeTaskPermits = new Semaphore(MAX_LARGE_TASKS);
  readonly watchMemory = new MemoryPool("the control plane's watches", getMaxPoolBytes);
  readonly taskMemory = new MemoryPool("the control plane's tasks and caches", getMaxPoolBytes);
  readonly idleSockets = new IdleSockets(() => (openBudgets.size > 1 ? MAX_IDLE_SOCKETS : Number.POSITIVE_INFINITY));
  /** Separate, so that one member's large responses do not delay the rest of its own plane. */
  readonly #smallTurns = new TurnQueue(() => this.#isContended());
  readonly #largeTurns = new TurnQueue(() => this.#isContended());

  constructor() {
    openBudgets.add(this);
  }

  close(): void {
    openBudgets.delete(this);
  }

  /** Await it before processing `inputBytes` of the plane's input. A process's only plane never waits. */
  takeTurn(inputBytes = 0): Promise<void> | undefined {
    if (openBudgets.size <= 1) return undefined;
    return (inputBytes > LARGE_RESPONSE_BYTES ? this.#largeTurns : this.#smallTurns).takeTurn();
  }

  #isContended(): boolean {
    const windowStart = performance.now() - CONTENTION_WINDOW_MS;
    return openBudgets
      .values()
      .some(
        (other) => other !== this && Math.max(other.#smallTurns.lastTurnAt, other.#largeTurns.lastTurnAt) > windowStart,
      );
  }
}
