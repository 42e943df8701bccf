import type { Settings } from "../../shared/api/settings.ts";
// biome-ignore lint/style/noRestrictedImports: a control plane's interpreter is resolved here
import { builtInInterpreter } from "../../shared/domain/interpreters/built-in-interpreter.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { PlaneBudget } from "../../shared/kube/limits/plane-budget.ts";
import type { Plane } from "../../shared/repositories/context.ts";
import type { AddressPolicy } from "./address-ranges.ts";
import type { EksTokens } from "./eks-tokens.ts";
import { MemberClients } from "./member-clients.ts";
import { WebhookClient } from "./webhook-client.ts";

export interface PlaneOptions {
  name: string;
  secretVersion?: string;
  settings: Settings;
  kube: KubeClient;
  /** By default the control plane's own API server. */
  host?: KubeClient;
  addressPolicy: AddressPolicy;
  eksTokens?: EksTokens;
}

export interface OpenPlane extends Plane {
  /** Closes the connections to members and webhooks. The caller owns `kube` and `host`. */
  close(): void;
}

export function createPlane(options: PlaneOptions): OpenPlane {
  const { name, secretVersion, settings, kube, host = kube, addressPolicy, eksTokens } = options;
  const members = new MemberClients(kube, addressPolicy, eksTokens);
  const webhooks = new WebhookClient(kube, addressPolicy);
  const budget = new PlaneBudget();
  const close = (): void => {
    members.close();
    webhooks.close();
    budget.close();
  };
  return {
    name,
    secretVersion,
    settings,
    interpreter: builtInInterpreter,
    kube,
    host,
    budget,
    connectMember: (cluster) => members.resolveClient(cluster),
    getWebhookOutcome: webhooks.getOutcome,
    close,
  };
}
