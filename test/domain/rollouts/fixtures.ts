import { computeRolloutDecision } from "../../../shared/domain/rollouts/decide.ts";
import { getClusterDigest } from "../../../shared/domain/rollouts/revisions.ts";
import { buildCluster } from "../../support/objects.ts";

export const buildStage = (name, clusterNames, fields = {}) => ({
  name,
  ...(clusterNames && { clusterAffinity: { clusterNames } }),
  ...fields,
});

/** A workload whose Works follow the decisions. It starts Healthy at `v1` on `names`, unless `isNew` is set. */
export class RolloutSimulation {
  now = Date.parse("2027-01-01T00:00:00Z");
  digest = "v1";
  commands = {};
  policyError;
  unavailableNames = new Set();
  works = new Map();
  decision;
  strategy;
  names;

  constructor(strategy, names = ["a", "b", "c"], { isNew = false } = {}) {
    this.strategy = strategy;
    this.names = names;
    if (isNew) return;
    for (const name of names) this.works.set(name, { digest: "v1", health: "Healthy" });
    this.decide({ isAlreadyDelivered: true });
  }

  get status() {
    return this.decision?.status;
  }

  get digests() {
    return this.names.map((name) => getClusterDigest(this.status, name) ?? "none").join(" ");
  }

  buildInput() {
    const { commands, strategy, policyError, digest, now } = this;
    const targets = this.names.map((name) => ({
      cluster: buildCluster(name),
      isAvailable: !this.unavailableNames.has(name),
      work: this.works.get(name),
    }));
    // The status is stored as JSON.
    const status = this.status && JSON.parse(JSON.stringify(this.status));
    return { status, commands, strategy, policyError, digest, targets, now };
  }

  decide(fields = {}) {
    this.decision = computeRolloutDecision({ ...this.buildInput(), ...fields });
  }

  renderWork(name) {
    const digest = getClusterDigest(this.status, name);
    if (digest && digest !== this.works.get(name)?.digest) this.works.set(name, { digest, health: "Unknown" });
  }

  /** Assigns `changes`, decides, and renders every Work. */
  update(changes = {}) {
    Object.assign(this, changes);
    this.decide();
    for (const name of this.names) this.renderWork(name);
    return this;
  }

  reportHealth(health, ...names) {
    for (const name of names) Object.assign(this.works.get(name), { health });
    return this.update();
  }

  advanceTime(durationMs) {
    return this.update({ now: this.now + durationMs });
  }

  sendCommand(field, stage) {
    const { number } = this.status.revision;
    const value = stage ? { ...this.commands[field], [stage]: number } : number;
    return this.update({ commands: { ...this.commands, [field]: value } });
  }
}
