import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { AccessRefusedError } from "../../shared/domain/clusters/access-error.ts";
import { type Component, type EksTarget, SESSION_NAMES } from "./eks-target.ts";
import type { RoleSession } from "./sts.ts";

/** EKS accepts a token for 15 minutes, or until its session expires. */
const TOKEN_MAX_AGE_MS = 10 * 60_000;
/** A session is renewed this long before it expires, so that it outlives every token and a short STS outage. */
const SESSION_RENEWAL_MARGIN_MS = 20 * 60_000;
const MIN_SESSION_LIFETIME_MS = 60_000;
const RETRY_DELAY_MS = 10_000;
/** A cluster that has no access entry for the role answers every request with a 401. */
const MIN_INVALIDATION_AGE_MS = 60_000;
const MAX_ENTRIES = 1000;
/** STS's quota is shared by the account, and a tenant chooses how many roles its Clusters name. */
const MAX_CONCURRENT_ROLES = 2;

/** Times are in epoch ms, because a monotonic clock may stop while a Lambda is frozen. */
interface CachedSession {
  value: Promise<RoleSession>;
  requestedAt: number;
  refreshAt: number;
}

const getTargetKey = ({ roleArn, clusterName }: EksTarget): string => `${roleArn} ${clusterName}`;

/** Differs only in its last character, so a trust policy that matches a prefix of `externalId` accepts it too. */
const buildWrongExternalId = (externalId: string): string =>
  externalId.slice(0, -1) + (externalId.endsWith("0") ? "1" : "0");

/**
 * EKS tokens for one control plane and its members. Each is signed by a role that requires the plane's `externalId`,
 * and never by the process's own credentials. Every failure is an `AccessRefusedError`, which evicts nothing.
 */
export class EksTokens {
  readonly #externalId: string;
  readonly #component: Component;
  readonly #sessions = new LRUCache<string, CachedSession>({ max: MAX_ENTRIES });
  readonly #tokens = new LRUCache<string, { token: string; refreshAt: number }>({ max: MAX_ENTRIES });
  readonly #limit = pLimit(MAX_CONCURRENT_ROLES);

  constructor(externalId: string, component: Component) {
    this.#externalId = externalId;
    this.#component = component;
  }

  async readToken(target: EksTarget): Promise<string> {
    const { roleArn, clusterName } = target;
    const key = getTargetKey(target);
    const cached = this.#tokens.get(key);
    if (cached && Date.now() < cached.refreshAt) return cached.token;
    const session = await this.#readSession(roleArn);
    const token = await (await import("./sts.ts")).createEksToken(session, clusterName);
    const refreshAt = Math.min(Date.now() + TOKEN_MAX_AGE_MS, +session.expiration - MIN_SESSION_LIFETIME_MS);
    this.#tokens.set(key, { token, refreshAt });
    return token;
  }

  /** Called after a 401, which a session gets once its role has been deleted and created again. */
  invalidate(target: EksTarget): void {
    this.#tokens.delete(getTargetKey(target));
    const session = this.#sessions.peek(target.roleArn);
    if (session && Date.now() - session.requestedAt > MIN_INVALIDATION_AGE_MS) session.refreshAt = 0;
  }

  #readSession(roleArn: string): Promise<RoleSession> {
    const previous = this.#sessions.get(roleArn);
    if (previous && Date.now() < previous.refreshAt) return previous.value;
    const renewSession = async (): Promise<RoleSession> => {
      try {
        const session = await this.#limit(() => this.#assumeRole(roleArn));
        entry.refreshAt = +session.expiration - SESSION_RENEWAL_MARGIN_MS;
        return session;
      } catch (error) {
        entry.refreshAt = Date.now() + RETRY_DELAY_MS;
        if (error instanceof AccessRefusedError) throw error;
        const session = await previous?.value.catch(() => undefined);
        if (session && +session.expiration - Date.now() > MIN_SESSION_LIFETIME_MS) return session;
        // Tenants read the message, and the SDK's own may name the operator's identity or files.
        const { name, code, message } = error as NodeJS.ErrnoException;
        const cause = message === "Region is missing" ? "AWS_REGION is not set" : (code ?? name);
        throw new AccessRefusedError(`cannot assume the role ${roleArn}: the request to STS failed (${cause})`);
      }
    };
    const entry: CachedSession = {
      value: renewSession(),
      requestedAt: Date.now(),
      refreshAt: Number.POSITIVE_INFINITY,
    };
    this.#sessions.set(roleArn, entry);
    return entry.value;
  }

  async #assumeRole(roleArn: string): Promise<RoleSession> {
    // The SDK is loaded on first use, which keeps it out of every command's startup time.
    const { requestRoleSession } = await import("./sts.ts");
    const request = { RoleArn: roleArn, RoleSessionName: SESSION_NAMES[this.#component] };
    const condition = `the condition StringEquals sts:ExternalId ${this.#externalId}`;
    const session = await requestRoleSession({ ...request, ExternalId: this.#externalId });
    if (!session) {
      throw new AccessRefusedError(
        `cannot assume the role ${roleArn}: it must exist, and trust Flotilla with ${condition}`,
      );
    }
    if (await requestRoleSession({ ...request, ExternalId: buildWrongExternalId(this.#externalId) })) {
      throw new AccessRefusedError(
        `the role ${roleArn} is refused, because it accepts other external IDs: its trust policy needs ${condition}`,
      );
    }
    return session;
  }
}
