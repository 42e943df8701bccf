import { LRUCache } from "lru-cache";
import type { FunctionHost } from "../../../shared/runtime/handler.ts";
import { isSameSecret, type PlaneSecret, type PlaneSecrets } from "../../aws/plane-secrets.ts";
import type { GuardOptions } from "../../control-planes/endpoint-guard.ts";
import { createPlane, type OpenPlane } from "../../control-planes/plane.ts";
import { MAX_PLANES } from "../../control-planes/plane-source.ts";
import { isUnauthorizedSince } from "../../control-planes/tenant-kubeconfig.ts";

/** Maximum age of `confirmedAt`. It limits how long the queued tasks of a removed plane still run. */
const CONFIRMATION_MAX_AGE_MS = 60_000;
/** About 10,000 secrets. Each read is billed, so secrets outlive their planes' connections and caches. */
const MAX_SECRET_BYTES = 32 * 1024 * 1024;

/** Times are in epoch ms, because a monotonic clock may stop while a Lambda is frozen. */
interface CachedSecret {
  secret: PlaneSecret;
  readAt: number;
  /** When the secret was last known to be current: by a read, or by an event of the relay with its version. */
  confirmedAt: number;
  /** The other versions that tasks have carried, and that a later read has shown to be outdated. */
  outdatedVersions: Set<string>;
}

/**
 * Planes by name. While its secret is unchanged a plane stays the same instance, with its connections and caches. A
 * recent event that has the cached version causes no read.
 */
export function createPlaneCache(
  secrets: Pick<PlaneSecrets, "readSecret" | "createEntry">,
  guard: GuardOptions,
): FunctionHost["loadPlane"] {
  const cachedSecrets = new LRUCache<string, CachedSecret>({
    maxSize: MAX_SECRET_BYTES,
    sizeCalculation: ({ secret }) => JSON.stringify(secret).length,
  });
  const pendingReads = new Map<string, Promise<PlaneSecret | undefined>>();
  const planes = new LRUCache<string, OpenPlane>({
    max: MAX_PLANES,
    // An evicted plane may be in use. Its idle sockets time out.
    dispose: (plane, _name, reason) => reason !== "evict" && plane.close(),
  });

  function findCurrentSecret(name: string, taskVersion: string | undefined, observedAt = 0): PlaneSecret | undefined {
    const cached = cachedSecrets.get(name);
    const plane = planes.get(name);
    if (!cached || (plane && isUnauthorizedSince(plane, cached.readAt))) return undefined;
    if (taskVersion === cached.secret.version)
      cached.confirmedAt = Math.max(cached.confirmedAt, Math.min(observedAt, Date.now()));
    else if (taskVersion && !cached.outdatedVersions.has(taskVersion)) return undefined;
    return Date.now() - cached.confirmedAt <= CONFIRMATION_MAX_AGE_MS ? cached.secret : undefined;
  }

  async function refreshSecret(name: string, taskVersion: string | undefined): Promise<PlaneSecret | undefined> {
    const previous = cachedSecrets.get(name);
    const readAt = Date.now();
    const secret = await secrets.readSecret(name, previous?.secret);
    // A missing secret is not cached, so the first events of a new plane are never dropped.
    if (!secret) {
      cachedSecrets.delete(name);
      planes.delete(name);
      return undefined;
    }
    const outdatedVersions = previous?.outdatedVersions ?? new Set();
    if (taskVersion && taskVersion !== secret.version) outdatedVersions.add(taskVersion);
    cachedSecrets.set(name, { secret, readAt, confirmedAt: readAt, outdatedVersions });
    return secret;
  }

  return async (name, { secretVersion, observedAt } = { observedAt: 0 }) => {
    const secret =
      findCurrentSecret(name, secretVersion, observedAt) ??
      (await pendingReads.getOrInsertComputed(name, () =>
        refreshSecret(name, secretVersion).finally(() => pendingReads.delete(name)),
      ));
    // A task of an earlier plane with this name must not act on the current one.
    if (!secret || (secretVersion && !isSameSecret(secretVersion, secret.version))) return undefined;
    if (planes.get(name)?.secretVersion !== secret.version)
      planes.set(name, createPlane({ ...secrets.createEntry(secret), addressPolicy: guard }));
    return planes.get(name);
  };
}
