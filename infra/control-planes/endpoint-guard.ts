import { promises as dns, type LookupAddress, type LookupOptions } from "node:dns";
import { isIP, type LookupFunction } from "node:net";
import { attempt } from "es-toolkit";
import { AccessRefusedError, MemberAccessError } from "../../shared/domain/clusters/access-error.ts";
import { type AddressPolicy, getAddressError } from "./address-ranges.ts";

export interface GuardOptions extends AddressPolicy {
  /** By default, the system's resolver. */
  resolve?(hostname: string, options: LookupOptions): Promise<LookupAddress[]>;
  /** By default, the rule for members. */
  getAddressError?: typeof getAddressError;
}

const MAX_URL_LENGTH = 2048;
const PROXY_PROTOCOLS = ["http:", "https:", "socks5:", "socks5h:"];

function assertAddressAllowed(address: string, subject: string, options: GuardOptions): void {
  const addressError = (options.getAddressError ?? getAddressError)(address, options);
  if (addressError) throw new AccessRefusedError(`${subject} ${address}, and ${addressError}`);
}

function getEndpointUrlError(text: string): string | undefined {
  return URL.parse(text)?.protocol === "https:" ? undefined : "must be an https:// URL";
}

/** The message never quotes `text`, which may contain a password. */
export function getProxyUrlError(text: string): string | undefined {
  const url = URL.parse(text);
  if (!url?.hostname || !PROXY_PROTOCOLS.includes(url.protocol)) return "must be an http://, https:// or socks5:// URL";
  const [decodeError] = attempt(() => decodeURIComponent(`${url.username}:${url.password}`));
  return decodeError ? "has a user name or password with invalid percent-encoding" : undefined;
}

/**
 * Parses a tenant's URL, or throws an error that names `field` and never quotes a password. Host names are not checked
 * here, so the connection must also use `createGuardedLookup`.
 */
export function parseGuardedUrl(
  field: string,
  text: string | undefined,
  options: GuardOptions,
  getUrlError = getEndpointUrlError,
): URL {
  if (!text) throw new MemberAccessError(`${field} is empty`);
  if (text.length > MAX_URL_LENGTH) throw new MemberAccessError(`${field} is over ${MAX_URL_LENGTH} characters long`);
  const urlError = getUrlError(text);
  if (urlError) throw new MemberAccessError(`${field} ${urlError}`);
  const url = new URL(text);
  const host = url.hostname.replace(/^\[|\]$/g, "");
  // Node does not call `lookup` for a literal address.
  if (isIP(host)) assertAddressAllowed(host, `${field} names`, options);
  return url;
}

/**
 * A `lookup` for sockets. It validates the same DNS result that the socket connects to, which prevents DNS rebinding.
 */
export function createGuardedLookup(options: GuardOptions): LookupFunction {
  const resolve = options.resolve ?? ((hostname, hints) => dns.lookup(hostname, { ...hints, all: true }));
  const resolveAllowedAddresses = async (
    hostname: string,
    hints: LookupOptions,
  ): Promise<[LookupAddress, ...LookupAddress[]]> => {
    const [first, ...others] = await resolve(hostname, hints);
    if (!first) throw new Error(`${hostname} has no address`);
    for (const { address } of [first, ...others]) assertAddressAllowed(address, `${hostname} resolves to`, options);
    return [first, ...others];
  };
  return (hostname, hints, callback) => {
    resolveAllowedAddresses(hostname, hints).then(
      (addresses) =>
        hints.all ? callback(null, addresses) : callback(null, addresses[0].address, addresses[0].family),
      (error) => callback(error, ""),
    );
  };
}
