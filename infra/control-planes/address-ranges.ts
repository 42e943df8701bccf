import ipaddr from "ipaddr.js";
import * as z from "zod";

type Address = ipaddr.IPv4 | ipaddr.IPv6;

/** The non-public addresses that the operator allows for a tenant's endpoint or proxy. */
export interface AddressPolicy {
  allowLoopback: boolean;
  /** Private ranges. They never allow loopback, link-local, unspecified or metadata addresses. */
  allowedCidrs?: readonly string[];
  /** The only ranges, public or private, in which an interpreter webhook is called. */
  interpreterCidrs?: readonly string[];
  /** The operator is the only tenant, so the size of a Cluster's credentials is not limited. */
  isSinglePlane?: boolean;
}

export const ALL_CIDRS = ["0.0.0.0/0", "::/0"];

/** For an operator who is the only tenant. */
export const SINGLE_TENANT_POLICY: AddressPolicy = {
  allowLoopback: true,
  allowedCidrs: ALL_CIDRS,
  isSinglePlane: true,
};

/** A list, or comma-separated text. */
export const cidrListSchema = z
  .union([z.array(z.string()), z.string().transform((text) => text.split(",").filter(Boolean))])
  .pipe(
    z.array(
      z
        .string()
        .trim()
        .pipe(z.union([z.cidrv4(), z.cidrv6()], "expected a CIDR such as 10.0.0.0/8 or fd00::/8")),
    ),
  );

const FORBIDDEN_RANGES = {
  // Checked before the IPv4-compatible prefix `::/96`, which contains `::` and `::1`.
  unspecified: ["0.0.0.0/8", "::/128"],
  loopback: ["127.0.0.0/8", "::1/128"],
  "link-local": ["169.254.0.0/16", "fe80::/10"],
  "cloud metadata": ["fd00:ec2::/32", "fd20:ce::254/128", "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32"],
};

/** IPv6 prefixes that embed an IPv4 address at byte `offset`. A local NAT64 prefix is itself a private range. */
const IPV4_EMBEDDINGS = [
  { cidr: "::ffff:0:0/96", offset: 12 },
  { cidr: "::ffff:0:0:0/96", offset: 12 },
  { cidr: "::/96", offset: 12 },
  { cidr: "64:ff9b::/96", offset: 12 },
  { cidr: "64:ff9b:1::/48", offset: 12, isPrivate: true },
  { cidr: "2002::/16", offset: 2 },
];

function isInCidr(address: Address, cidr: string): boolean {
  const [network, prefixLength] = ipaddr.parseCIDR(cidr);
  return address.kind() === network.kind() && address.match(network, prefixLength);
}

function findRejectedRange(address: Address, policy: AddressPolicy): string | undefined {
  const [forbiddenRange] =
    Object.entries(FORBIDDEN_RANGES).find(([, cidrs]) => cidrs.some((cidr) => isInCidr(address, cidr))) ?? [];
  if (forbiddenRange) return forbiddenRange === "loopback" && policy.allowLoopback ? undefined : forbiddenRange;
  const embedding = IPV4_EMBEDDINGS.find(({ cidr }) => isInCidr(address, cidr));
  if (embedding) {
    const bytes = address.toByteArray().slice(embedding.offset, embedding.offset + 4);
    const range = findRejectedRange(ipaddr.fromByteArray(bytes), policy);
    if (range || !embedding.isPrivate) return range;
  } else if (address.range() === "unicast") return undefined;
  return policy.allowedCidrs?.some((cidr) => isInCidr(address, cidr)) ? undefined : "private";
}

/** The reason why `policy` rejects `address`, if it does. Every special-purpose range counts as private. */
export function getAddressError(address: string, policy: AddressPolicy): string | undefined {
  const range = findRejectedRange(ipaddr.parse(address), policy);
  if (range !== "private") return range && `${range} addresses are not allowed`;
  return "private addresses are not allowed unless the operator lists their range in --allowed-member-cidrs";
}

/** As `getAddressError`, for an interpreter webhook: a public address must be listed too. */
export function getWebhookAddressError(text: string, policy: AddressPolicy): string | undefined {
  const { allowLoopback, interpreterCidrs = [] } = policy;
  const address = ipaddr.parse(text);
  const range = findRejectedRange(address, { allowLoopback, allowedCidrs: interpreterCidrs });
  if (range && range !== "private") return `${range} addresses are not allowed`;
  const isAllowed = !range && interpreterCidrs.some((cidr) => isInCidr(address, cidr));
  return isAllowed ? undefined : "the operator has not listed its range in --allowed-interpreter-cidrs";
}
