import pRetry from "p-retry";
import * as z from "zod";
import { type KubeObject, type ObjectName, objectFields } from "../../shared/api/meta.ts";
import type { ResourceType } from "../../shared/api/resource-type.ts";
import { inferDeploymentConditions } from "../../shared/domain/interpreters/kinds/deployment.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { runConcurrently } from "../../shared/kube/concurrency.ts";
import { hasStatus } from "../../shared/kube/transport/errors.ts";
import { listAndWatch } from "../relay/list-watch.ts";

const containerSchema = z.looseObject({ name: z.string(), image: z.string() });

const deploymentSchema = z.looseObject({
  ...objectFields,
  spec: z.looseObject({
    replicas: z.int().optional(),
    template: z.looseObject({ spec: z.looseObject({ containers: z.array(containerSchema) }) }),
  }),
  status: z.looseObject({}).optional(),
});
export type Deployment = z.infer<typeof deploymentSchema>;

export const deployments: ResourceType<Deployment> = {
  apiVersion: "apps/v1",
  kind: "Deployment",
  plural: "deployments",
  namespaced: true,
  schema: deploymentSchema,
};

/** Pods with such an image never become ready. */
const BROKEN_IMAGE_SUFFIX = ":broken";

const getObjectKey = ({ namespace = "default", name }: ObjectName): string => `${namespace}/${name}`;

/** A sandbox member runs no pods, so this writes the status that its Deployments would have. */
export class SimulatedReadiness {
  readonly #kube: KubeClient;
  readonly #unhealthyKeys = new Set<string>();
  readonly #abortController = new AbortController();

  constructor(kube: KubeClient) {
    this.#kube = kube;
  }

  /** Runs until `stop` is called, including across server restarts. */
  run(): Promise<void> {
    return listAndWatch({
      resolveSource: async () => ({ kube: this.#kube, type: deployments }),
      signal: this.#abortController.signal,
      onPage: (objects) => this.#writeStatuses(objects),
      onEvents: (events) =>
        this.#writeStatuses(events.filter(({ type }) => type !== "DELETED").map(({ object }) => object)),
    });
  }

  stop(): void {
    this.#abortController.abort();
  }

  /** Sets the simulated readiness of a Deployment, which need not exist yet. */
  async setHealthy({ namespace = "default", name }: ObjectName, isHealthy: boolean): Promise<void> {
    if (isHealthy) this.#unhealthyKeys.delete(getObjectKey({ namespace, name }));
    else this.#unhealthyKeys.add(getObjectKey({ namespace, name }));
    const refreshStatus = async (): Promise<void> => {
      const deployment = await this.#kube.get(deployments, { namespace, name });
      if (deployment) await this.#writeStatus(deployment);
    };
    await pRetry(refreshStatus, { minTimeout: 10, shouldRetry: ({ error }) => hasStatus(error, 404, 409) });
  }

  async #writeStatuses(objects: KubeObject[]): Promise<void> {
    // After a 404 or 409, the change that caused it produces another watch event.
    const ignoreStaleWrite = (error: unknown): unknown => hasStatus(error, 404, 409) || Promise.reject(error);
    await runConcurrently(objects, (deployment) => this.#writeStatus(deployment as Deployment).catch(ignoreStaleWrite));
  }

  async #writeStatus(deployment: Deployment): Promise<void> {
    const { replicas = 1, template } = deployment.spec;
    const hasBrokenImage = template.spec.containers.some(({ image }) => image.endsWith(BROKEN_IMAGE_SUFFIX));
    const readyReplicas = hasBrokenImage || this.#unhealthyKeys.has(getObjectKey(deployment.metadata)) ? 0 : replicas;
    const status = {
      observedGeneration: deployment.metadata.generation,
      replicas,
      updatedReplicas: replicas,
      readyReplicas,
      availableReplicas: readyReplicas,
      unavailableReplicas: replicas - readyReplicas,
    };
    // The server omits counts of zero.
    const hasChanged = Object.entries(status).some(([field, count]) => (deployment.status?.[field] ?? 0) !== count);
    if (!hasChanged) return;
    const conditions = inferDeploymentConditions(status);
    await this.#kube.update(deployments, { ...deployment, status: { ...status, conditions } }, "status");
  }
}
