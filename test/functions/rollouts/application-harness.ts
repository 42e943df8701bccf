import { deployments } from "../../../infra/sandbox/readiness.ts";
import { resourceBindings } from "../../../shared/api/binding.ts";
import { clusters } from "../../../shared/api/cluster.ts";
import { getCondition } from "../../../shared/api/conditions.ts";
import { propagationPolicies } from "../../../shared/api/policies.ts";
import { rolloutPolicies } from "../../../shared/api/rollout-policies.ts";
import { workloadRollouts } from "../../../shared/api/workload-rollout.ts";
import {
  buildConfigMap,
  buildDeployment,
  buildNamespacedName,
  buildNamespacedObject,
  buildPolicy,
} from "../../support/objects.ts";
import { configMaps } from "../../support/resource-types.ts";
import { completeRollout, NO_EXECUTE_TAINT, WEB, WEB_BINDING } from "../support/fixtures.ts";
import { Harness } from "../support/harness.ts";

export const CONFIG = buildNamespacedName("config");
export const CONFIG_BINDING = buildNamespacedName("config-configmap");
export const CANARY = { name: "canary", clusterAffinity: { clusterNames: ["a"] } };
export const GATED = { stages: [CANARY, { name: "rest", requireApproval: true }] };
export const DEPLOYMENT_SELECTOR = { apiVersion: "apps/v1", kind: "Deployment" };
export const CONFIG_MAP_SELECTOR = { apiVersion: "v1", kind: "ConfigMap" };

/** Longer than every debounce, and than the wait for the scheduler. */
const STEP_MS = 2000;

export const buildPodPatch = (image: string, configName = CONFIG.name) => ({
  spec: {
    template: { spec: { containers: [{ name: "web", image, envFrom: [{ configMapRef: { name: configName } }] }] } },
  },
});

export const buildRolloutPolicy = (spec, name = "careful") =>
  buildNamespacedObject(rolloutPolicies.apiVersion, rolloutPolicies.kind, name, {
    spec: { resourceSelectors: [DEPLOYMENT_SELECTOR], ...spec },
  });

/** The Deployment `web` and its ConfigMap, with members `a`, `b` and `c` whose Deployment controllers are simulated. */
export class ApplicationHarness extends Harness {
  /** The members on which no pod is available. The image `broken` is available on none. */
  readonly failingMembers = new Set<string>();

  /** By default the Deployment is Duplicated on `a` and `b`. It is Healthy at `v1` before `rolloutSpec` selects it. */
  async deploy(rolloutSpec, { placement = {}, annotations = undefined, replicas = 2, ...policySpec } = {}) {
    for (const name of ["a", "b", "c"]) this.addMember(name);
    const spec = {
      propagateDeps: true,
      placement: { clusterAffinity: { clusterNames: ["a", "b"] }, ...placement },
      ...policySpec,
    };
    this.plane.create(buildPolicy("web", { metadata: { annotations }, spec }));
    this.plane.create(buildConfigMap(CONFIG.name, { value: "v1" }));
    await this.applyChange(() =>
      this.plane.create(buildDeployment("web", { spec: { replicas, ...buildPodPatch("v1").spec } })),
    );
    await this.applyChange(() => this.plane.create(buildRolloutPolicy(rolloutSpec)));
    return this;
  }

  /** Runs `write`, and then the functions and the members' controllers until no Deployment's status changes. */
  async applyChange(write = (): unknown => undefined): Promise<void> {
    write();
    do await this.runFor(STEP_MS);
    while (["a", "b", "c"].filter((name) => this.#saveMemberStatus(name)).length > 0);
  }

  #saveMemberStatus(name: string): boolean {
    const member = this.getMember(name);
    const { metadata, spec, status } = member.get(deployments, WEB) ?? {};
    if (!spec) return false;
    const isFailing = this.failingMembers.has(name) || spec.template.spec.containers[0].image.endsWith("broken");
    const availableReplicas = isFailing ? 0 : spec.replicas;
    if (status?.observedGeneration === metadata.generation && status.availableReplicas === availableReplicas)
      return false;
    completeRollout(this, name);
    if (isFailing) member.patch(deployments, WEB, { status: { availableReplicas, readyReplicas: 0 } });
    return true;
  }

  async advanceTime(durationMs: number): Promise<void> {
    await this.runFor(durationMs);
    await this.applyChange();
  }

  patchObject(type, name, patch): Promise<void> {
    return this.applyChange(() => this.plane.patch(type, name, patch));
  }

  setImage(image: string, configName?: string): Promise<void> {
    return this.patchObject(deployments, WEB, buildPodPatch(image, configName));
  }

  setReplicas(replicas: number): Promise<void> {
    return this.patchObject(deployments, WEB, { spec: { replicas } });
  }

  patchPolicy(spec): Promise<void> {
    return this.patchObject(propagationPolicies, WEB, { spec });
  }

  setTargets(...clusterNames: string[]): Promise<void> {
    return this.patchPolicy({ placement: { clusterAffinity: { clusterNames } } });
  }

  setTaint(name: string, isPresent = true): Promise<void> {
    return this.patchObject(clusters, { name }, { spec: { taints: isPresent ? [NO_EXECUTE_TAINT] : null } });
  }

  sendCommand(spec, name = WEB_BINDING): Promise<void> {
    return this.patchObject(workloadRollouts, name, { spec });
  }

  getCondition(type: string, name = WEB_BINDING) {
    return getCondition(this.plane.get(resourceBindings, name), type);
  }

  /** One value for each of `a`, `b` and `c`, or `-` if the member has no such object. */
  formatMembers(type, name, getValue): string {
    const objects = ["a", "b", "c"].map((member) => this.getMember(member).get(type, name));
    return objects.map((object) => (object ? getValue(object) : "-")).join(" ");
  }

  /** The Deployment's rollout phase, and its image on each member. */
  get state(): string {
    const images = this.formatMembers(deployments, WEB, ({ spec }) => spec.template.spec.containers[0].image);
    return `${this.getCondition("RolledOut")?.reason}: ${images}`;
  }

  /** The ConfigMap's rollout phase, and its value on each member. */
  get configState(): string {
    const values = this.formatMembers(configMaps, CONFIG, ({ data }) => data.value);
    return `${this.getCondition("RolledOut", CONFIG_BINDING)?.reason}: ${values}`;
  }

  get replicas(): string {
    return this.formatMembers(deployments, WEB, ({ spec }) => spec.replicas);
  }
}
