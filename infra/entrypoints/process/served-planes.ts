import { setTimeout as sleep } from "node:timers/promises";
import { getErrorMessage } from "../../../shared/kube/transport/errors.ts";
import type { Logger, Plane } from "../../../shared/repositories/context.ts";
import type { AddressPolicy } from "../../control-planes/address-ranges.ts";
import { createPlane, type OpenPlane } from "../../control-planes/plane.ts";
import type { PlaneEntry, PlaneSource } from "../../control-planes/plane-source.ts";
import { DuplicateServerError } from "../../control-planes/server-identity.ts";

export interface ServedPlanesOptions {
  relay: { add(plane: Plane): void; remove(name: string): unknown };
  /** Rejects if the plane must not be served yet. Resolves with the ID of its API server, if that is known. */
  admitPlane(plane: Plane): Promise<string | undefined>;
  /**
   * Notified of the planes that are added to or removed from the source after its first read. An added plane is
   * reported once it is served.
   */
  observer?: { onAdded(name: string): void; onRemoved(name: string): void };
  addressPolicy: AddressPolicy;
  log: Logger;
}

interface PlaneState {
  running?: { revision: string; plane: OpenPlane; serverId?: string };
  /** The revision that is being admitted. */
  startingRevision?: string;
  errorMessage?: string;
  /** Its latest entry names the API server of another plane. */
  isDuplicate?: boolean;
}

/** The served control planes, reconciled with their source. An invalid entry leaves its running plane unchanged. */
export class ServedPlanes {
  readonly #options: ServedPlanesOptions;
  readonly #planeStates = new Map<string, PlaneState>();
  /** The planes of the first `update`, and those reported as added since. */
  #knownNames: Set<string> | undefined;

  constructor(options: ServedPlanesOptions) {
    this.#options = options;
  }

  get(name: string): Plane | undefined {
    return this.#planeStates.get(name)?.running?.plane;
  }

  /** For each plane, whether it is served with its latest entry. */
  get states(): Map<string, boolean> {
    return new Map(
      [...this.#planeStates].map(([name, { running, errorMessage }]) => [name, Boolean(running && !errorMessage)]),
    );
  }

  /** Resolves once the plane is served, or has been superseded. Rejects if it was not admitted. */
  async start(entry: PlaneEntry): Promise<void> {
    const { relay, admitPlane, addressPolicy, log } = this.#options;
    const { name, revision } = entry;
    const state = this.#getState(name);
    const allowedCidrs = [addressPolicy.allowedCidrs, entry.allowedMemberCidrs].flatMap((cidrs) => cidrs ?? []);
    const interpreterCidrs = [...(addressPolicy.interpreterCidrs ?? []), ...(entry.allowedInterpreterCidrs ?? [])];
    const plane = createPlane({ ...entry, addressPolicy: { ...addressPolicy, allowedCidrs, interpreterCidrs } });
    const isCurrent = (): boolean => this.#planeStates.get(name) === state && state.startingRevision === revision;
    state.startingRevision = revision;
    try {
      const serverId = await admitPlane(plane);
      if (!isCurrent()) return;
      if (serverId) this.#claimServer(name, serverId);
      if (this.#knownNames && !this.#knownNames.has(name)) this.#options.observer?.onAdded(name);
      this.#knownNames?.add(name);
      relay.add(plane);
      state.running?.plane.close();
      log.info(state.running ? "reloaded a control plane" : "serving a control plane", { controlPlane: name });
      Object.assign(state, { running: { revision, plane, serverId }, errorMessage: undefined, isDuplicate: false });
    } finally {
      if (isCurrent()) state.startingRevision = undefined;
      if (state.running?.plane !== plane) plane.close();
    }
  }

  /** It awaits no plane, so one that is unavailable or slow delays no other. */
  update(entries: ReadonlyMap<string, PlaneEntry | Error>): void {
    this.#knownNames ??= new Set(entries.keys());
    for (const name of this.#planeStates.keys()) if (!entries.has(name)) this.#removePlane(name);
    for (const [name, entry] of entries) {
      const state = this.#getState(name);
      if (entry instanceof Error) this.#logError(name, entry);
      else if (entry.revision === state.running?.revision) this.#planeStates.set(name, { running: state.running });
      else if (entry.revision !== state.startingRevision)
        this.start(entry).catch((error) => this.#logError(name, error));
    }
  }

  /** Reads `source` every `periodMs`, until `signal` aborts. */
  async pollSource(source: PlaneSource, periodMs: number, signal: AbortSignal): Promise<void> {
    let lastErrorMessage: string | undefined;
    while (await sleep(periodMs, true, { signal }).catch(() => false)) {
      try {
        const entries = await source();
        if (!signal.aborted) this.update(entries);
        lastErrorMessage = undefined;
      } catch (error) {
        const errorMessage = getErrorMessage(error);
        if (errorMessage !== lastErrorMessage)
          this.#options.log.error("cannot reload, so the planes stay as they are", { problem: errorMessage });
        lastErrorMessage = errorMessage;
      }
    }
  }

  #getState(name: string): PlaneState {
    return this.#planeStates.getOrInsert(name, {});
  }

  /** Throws if another plane keeps the server. Planes start concurrently, so one listed later may have to yield it. */
  #claimServer(name: string, serverId: string): void {
    const names = [...this.#planeStates.keys()];
    const holderName = names.find((other) => other !== name && this.#getState(other).running?.serverId === serverId);
    if (holderName === undefined) return;
    const state = this.#getState(name);
    const isListedFirst = !state.running && names.indexOf(name) < names.indexOf(holderName);
    // Two planes that swap servers would otherwise reject each other indefinitely.
    if (!isListedFirst && !this.#getState(holderName).isDuplicate) {
      state.isDuplicate = true;
      throw new DuplicateServerError(holderName);
    }
    this.#stopPlane(holderName);
    this.#logError(holderName, new DuplicateServerError(name));
  }

  #stopPlane(name: string): void {
    const state = this.#getState(name);
    this.#options.relay.remove(name);
    state.running?.plane.close();
    state.running = undefined;
  }

  #removePlane(name: string): void {
    this.#stopPlane(name);
    this.#planeStates.delete(name);
    if (this.#knownNames?.delete(name)) this.#options.observer?.onRemoved(name);
    this.#options.log.info("removed a control plane", { controlPlane: name });
  }

  /** Logs an error once, although it recurs at every reload. */
  #logError(name: string, error: unknown): void {
    const state = this.#planeStates.get(name);
    const errorMessage = getErrorMessage(error);
    if (!state || state.errorMessage === errorMessage) return;
    state.errorMessage = errorMessage;
    const message = state.running
      ? "cannot reload a control plane, so it stays as it is"
      : "cannot serve a control plane yet";
    this.#options.log.error(message, { controlPlane: name, problem: errorMessage });
  }
}
