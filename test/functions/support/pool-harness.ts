import { resourceBindings } from "../../../shared/api/binding.ts";
import { kubeEvents } from "../../../shared/api/builtin.ts";
import { interpreterCustomizations } from "../../../shared/api/interpreters.ts";
import { propagationPolicies } from "../../../shared/api/policies.ts";
import {
  buildCustomization,
  buildPool,
  buildPoolDefinition,
  buildPoolPolicy,
  POOL,
  POOL_BINDING,
  pools,
} from "../../support/pools.ts";
import { Harness, type HarnessOptions } from "./harness.ts";

/** The faster host, for a decision that depends on no cache and on no order of events. */
export const RUN_HOST = { host: "run", cachesObjects: true };
export const HOSTS = [{ host: "Lambda", cachesObjects: false }, RUN_HOST];

/** Longer than every debounce, and than the wait for the scheduler. */
const SETTLING_TIME_MS = 3000;

/** Members `a` and `b` that serve the kind `Pool`. Each write is followed by the tasks that it causes. */
export class PoolHarness extends Harness {
  constructor({ scale, ...options }: HarnessOptions & { scale?: object }) {
    super(options);
    const resources = [{ name: pools.plural, kind: pools.kind }];
    const apiEnablements = [
      { groupVersion: pools.apiVersion, resources },
      { groupVersion: "apps/v1", resources: [{ name: "deployments", kind: "Deployment" }] },
    ];
    const members = ["a", "b"].map((name) =>
      this.addMember(name, { spec: { secretRef: { namespace: "karmada-cluster", name } }, status: { apiEnablements } }),
    );
    for (const server of [this.plane, ...members]) {
      server.types.push(pools);
      server.create(buildPoolDefinition(scale));
    }
  }

  get binding() {
    return this.plane.get(resourceBindings, POOL_BINDING);
  }

  /** The `spec.size` of the Pool on each member that has one. */
  get sizes() {
    const entries = [...this.members].map(([name, member]) => [name, member.get(pools, POOL)?.spec.size]);
    return Object.fromEntries(entries.filter(([, size]) => size !== undefined));
  }

  listWarnings(kind: string, reason: string): string[] {
    return this.plane
      .list(kubeEvents)
      .filter((event) => event.involvedObject.kind === kind && event.reason === reason)
      .map(({ message }) => message);
  }

  async applyChange(write: () => unknown): Promise<void> {
    write();
    await this.runFor(SETTLING_TIME_MS);
  }

  /** Creates the customization, or patches it. A script that is null is removed. */
  setScripts(scripts: object): Promise<void> {
    const { plane } = this;
    const customization = buildCustomization(scripts);
    return this.applyChange(() =>
      plane.get(interpreterCustomizations, customization.metadata)
        ? plane.patch(interpreterCustomizations, customization.metadata, customization)
        : plane.create(customization),
    );
  }

  propagatePool(policySpec: object, poolSpec?: object, policyAnnotations?: object): Promise<void> {
    const objects = [buildPoolPolicy(policySpec, policyAnnotations), buildPool(poolSpec)];
    return this.applyChange(() => objects.map((object) => this.plane.create(object)));
  }

  patchPool(spec: object): Promise<void> {
    return this.applyChange(() => this.plane.patch(pools, POOL, { spec }));
  }

  patchPolicy(patch: object): Promise<void> {
    return this.applyChange(() => this.plane.patch(propagationPolicies, POOL, patch));
  }

  patchMemberPool(clusterName: string, patch: object): Promise<void> {
    return this.applyChange(() => this.getMember(clusterName).patch(pools, POOL, patch));
  }
}
