import { randomUUID } from "node:crypto";
import { SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { SSMClient } from "@aws-sdk/client-ssm";
import { clientOptions } from "../../aws/client-options.ts";
import { PlaneChanges } from "../../aws/plane-changes.ts";
import { PlaneSecrets } from "../../aws/plane-secrets.ts";
import { PlaneStore } from "../../aws/plane-store.ts";
import { SINGLE_TENANT_POLICY } from "../../control-planes/address-ranges.ts";

export type Stage = ReturnType<typeof openStage>;

/** The operator's access to the control planes of a deployed stage. */
export function openStage({ stage: name, region }: { stage: string; region?: string }) {
  const client = new SecretsManagerClient({ ...clientOptions, region });
  const changes = new PlaneChanges(new SSMClient({ ...clientOptions, region }), name);
  return {
    name,
    client,
    changes,
    relaySecrets: new PlaneSecrets(client, name, SINGLE_TENANT_POLICY, "relay"),
    functionsSecrets: new PlaneSecrets(client, name, SINGLE_TENANT_POLICY, "functions"),
    openStore: (planeName: string) => new PlaneStore(client, name, planeName),
    /** The returned function tells the relay to read the plane's secret. Calling it again repairs a lost write. */
    createNotifier(planeName: string): () => Promise<void> {
      const changeId = randomUUID();
      return () => changes.recordChange(planeName, changeId);
    },
  };
}
