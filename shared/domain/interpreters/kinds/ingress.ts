import type { KindRules } from "../parts/kind-rules.ts";
import { checkAddress, type LoadBalancerStatus, mergeAddresses } from "../parts/load-balancer.ts";
import { buildCoreDependencies } from "../parts/pod-dependencies.ts";

export const ingress: KindRules<{ tls?: { secretName?: string }[] }, LoadBalancerStatus> = {
  group: "networking.k8s.io",
  kind: "Ingress",
  getHealthCause: checkAddress,
  aggregateStatus: (template, members) => mergeAddresses(template, members),
  getDependencies: ({ spec }) => buildCoreDependencies("Secret", spec?.tls?.map(({ secretName }) => secretName) ?? []),
};
