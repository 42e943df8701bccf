import { difference } from "es-toolkit";
import * as fc from "fast-check";
import { expect, it } from "vitest";
import { computeRolloutDecision } from "../../../shared/domain/rollouts/decide.ts";
import { getClusterDigest } from "../../../shared/domain/rollouts/revisions.ts";
import { buildStage, RolloutSimulation } from "./fixtures.ts";

const NAMES = ["a", "b", "c", "d"];
const nameArbitrary = fc.constantFrom(...NAMES);
const stageArbitrary = fc.record({
  clusterNames: fc.subarray([...NAMES, "z"], { minLength: 1, maxLength: 2 }),
  soakSeconds: fc.constantFrom(0, 2),
  requireApproval: fc.boolean(),
  maxConcurrency: fc.constantFrom(1, 4),
});
/** Decisions and Work writes are actions of their own, so that each may be late, repeated or lost. */
const actionArbitrary = fc.oneof(
  { weight: 8, arbitrary: fc.tuple(fc.constant("decide")) },
  { weight: 6, arbitrary: fc.tuple(fc.constant("render"), nameArbitrary) },
  {
    weight: 8,
    arbitrary: fc.tuple(fc.constant("report"), nameArbitrary, fc.constantFrom("Healthy", "Healthy", "Unhealthy")),
  },
  { weight: 4, arbitrary: fc.tuple(fc.constant("converge")) },
  { weight: 3, arbitrary: fc.tuple(fc.constant("wait"), fc.constantFrom(500, 2000)) },
  { weight: 3, arbitrary: fc.tuple(fc.constant("approve")) },
  fc.tuple(fc.constant("edit"), fc.constantFrom("v1", "v2", "v3")),
  fc.tuple(fc.constant("toggle"), nameArbitrary),
  fc.tuple(fc.constant("command"), fc.constantFrom("abortedRevision", "retriedRevision")),
);
const historyArbitrary = fc.tuple(
  fc.array(stageArbitrary, { minLength: 1, maxLength: 3 }),
  fc.array(actionArbitrary, { minLength: 20, maxLength: 60, size: "max" }),
);

function buildStrategy(stages) {
  return {
    progressDeadline: "8s",
    stages: stages.map(({ clusterNames, soakSeconds, ...fields }, index) =>
      buildStage(`s${index}`, clusterNames, { ...fields, soakDuration: `${soakSeconds}s` }),
    ),
  };
}

function startSimulation(stages) {
  return Object.assign(new RolloutSimulation(buildStrategy(stages), NAMES), { digest: "v2" });
}

function applyAction(simulation, [type, target, health]) {
  const { status, works, unavailableNames, commands } = simulation;
  if (type === "policy") simulation.strategy = buildStrategy(target);
  if (type === "placement") {
    simulation.names = target;
    for (const name of difference(NAMES, target)) works.delete(name);
    // Works are rendered only after a decision for their placement.
    simulation.hasUndecidedPlacement = true;
  }
  if (type === "render" && simulation.names.includes(target) && !simulation.hasUndecidedPlacement)
    simulation.renderWork(target);
  if (type === "report" && works.has(target) && !unavailableNames.has(target)) works.get(target).health = health;
  if (type === "wait") simulation.now += target;
  if (type === "edit") simulation.digest = target;
  if (type === "toggle" && !unavailableNames.delete(target)) unavailableNames.add(target);
  if (type === "command" && (target === "retriedRevision") === (status.revision.result === "Failed"))
    commands[target] = status.revision.number;
  if (type === "approve" && status.phase === "AwaitingApproval")
    commands.approvedRevisions = { ...commands.approvedRevisions, [status.stage]: status.revision.number };
  if (type !== "converge" || simulation.hasUndecidedPlacement) return;
  for (const name of simulation.names) {
    simulation.renderWork(name);
    if (!unavailableNames.has(name)) works.get(name).health = "Healthy";
  }
}

/** A model that reads only the Works and the clock: which stages the current revision has proven. */
class ProofModel {
  healthySince = new Map();
  provenIndexes = new Set();
  stages;

  constructor(stages) {
    this.stages = stages;
  }

  getStageIndex(name) {
    const index = this.stages.findIndex(({ clusterNames }) => clusterNames.includes(name));
    return index < 0 ? this.stages.length : index;
  }

  listStageNames = (index) => NAMES.filter((name) => this.getStageIndex(name) === index);

  observe({ works, unavailableNames, digest, now }) {
    for (const [name, work] of works) {
      if (work.digest === digest && work.health === "Healthy" && !unavailableNames.has(name))
        this.healthySince.getOrInsert(name, now);
      else this.healthySince.delete(name);
    }
    for (const index of NAMES.map((name) => this.getStageIndex(name))) {
      const names = this.listStageNames(index).filter((name) => !unavailableNames.has(name));
      const soakMs = 1000 * (this.stages[index]?.soakSeconds ?? 0);
      if (names.length > 0 && names.every((name) => now - this.healthySince.get(name) >= soakMs))
        this.provenIndexes.add(index);
    }
  }

  isProvenBefore = (index) =>
    NAMES.every((name) => this.getStageIndex(name) >= index || this.provenIndexes.has(this.getStageIndex(name)));

  needsApproval(index) {
    const isInherited = index > 0 && this.listStageNames(index - 1).length === 0 && this.needsApproval(index - 1);
    return this.stages[index]?.requireApproval || isInherited;
  }
}

it("sends no cluster a revision before the earlier stages' proof and its own approval", async () => {
  let laterStartCount = 0;
  const property = fc.property(historyArbitrary, ([stages, actions]) => {
    const simulation = startSimulation(stages);
    let model = new ProofModel(stages);
    for (const action of actions) {
      applyAction(simulation, action);
      if (action[0] !== "decide") continue;
      const previous = simulation.status;
      simulation.decide();
      const { status, digest, commands } = simulation;
      if (status.revision.number !== previous.revision.number) model = new ProofModel(stages);
      model.observe(simulation);
      if (digest === previous.stableDigest) continue;
      if (status.phase === "Complete") expect(model.isProvenBefore(stages.length + 1)).toBe(true);
      if (status.phase === "RolledBack")
        expect(simulation.digests).toBe(NAMES.map(() => status.stableDigest).join(" "));
      for (const name of NAMES) {
        if (getClusterDigest(status, name) !== digest || getClusterDigest(previous, name) === digest) continue;
        const index = model.getStageIndex(name);
        expect(model.isProvenBefore(index)).toBe(true);
        if (model.needsApproval(index))
          expect(commands.approvedRevisions[stages[index] ? `s${index}` : "(remaining)"]).toBe(status.revision.number);
        if (model.provenIndexes.size > 0) laterStartCount++;
      }
    }
  });
  await fc.assert(property, { seed: 20, numRuns: 400 });
  expect(laterStartCount).toBeGreaterThan(100);
});

it("makes the same decision from its own result, and completes once every cluster is Healthy", async () => {
  const property = fc.property(historyArbitrary, ([stages, actions]) => {
    const simulation = startSimulation(stages);
    for (const action of actions) {
      applyAction(simulation, action);
      if (action[0] !== "decide") continue;
      simulation.decide();
      expect(computeRolloutDecision(simulation.buildInput())).toEqual(simulation.decision);
    }
    simulation.unavailableNames.clear();
    simulation.update({ digest: "v9" });
    for (let round = 0; round < 20; round++) {
      for (const action of [["converge"], ["approve"], ["wait", 1000]]) applyAction(simulation, action);
      simulation.decide();
    }
    expect(simulation.status).toMatchObject({ phase: "Complete", stableDigest: "v9" });
  });
  await fc.assert(property, { seed: 20, numRuns: 40 });
});

it("keeps the order of stages and maxConcurrency through placement changes, policy edits and promotions", async () => {
  const stagesArbitrary = fc.array(stageArbitrary, { minLength: 1, maxLength: 3 });
  const changeArbitrary = fc.oneof(
    { weight: 40, arbitrary: actionArbitrary },
    { weight: 3, arbitrary: fc.tuple(fc.constant("placement"), fc.subarray(NAMES)) },
    { weight: 3, arbitrary: fc.tuple(fc.constant("policy"), stagesArbitrary) },
    fc.constant(["command", "promotedRevision"]),
  );
  const counts = { laterStarts: 0, limitedStarts: 0, promotions: 0 };
  const property = fc.property(
    stagesArbitrary,
    fc.array(changeArbitrary, { minLength: 40, maxLength: 60 }),
    (initialStages, actions) => {
      const simulation = startSimulation(initialStages);
      for (const action of actions) {
        applyAction(simulation, action);
        if (action[0] !== "decide") continue;
        const previous = simulation.status;
        simulation.decide();
        simulation.hasUndecidedPlacement = false;
        const { status, digest, commands, names, works, unavailableNames, strategy } = simulation;
        if (digest === previous.stableDigest) continue;
        if (commands.promotedRevision === status.revision.number && status.phase === "Complete") {
          counts.promotions++;
          continue;
        }
        const isHealthy = (name) => works.get(name)?.digest === digest && works.get(name).health === "Healthy";
        const availableNames = names.filter((name) => !unavailableNames.has(name));
        if (status.phase === "Complete") {
          expect(availableNames.length > 0 && availableNames.every(isHealthy)).toBe(true);
          continue;
        }
        const stages = [...strategy.stages, { name: "(remaining)", maxConcurrency: NAMES.length }];
        const getStageIndex = (name) =>
          stages.findIndex((stage) => stage.clusterAffinity?.clusterNames.includes(name) ?? true);
        const previouslyPassed = status.revision.number === previous.revision.number ? previous.passedStages : [];
        for (const name of names) {
          const index = getStageIndex(name);
          const stageNames = availableNames.filter((other) => getStageIndex(other) === index);
          if (status.passedStages?.includes(stages[index].name) && !previouslyPassed?.includes(stages[index].name))
            expect(stageNames.length > 0 && stageNames.every(isHealthy)).toBe(true);
          if (getClusterDigest(status, name) !== digest || getClusterDigest(previous, name) === digest) continue;
          const earlierNames = names.filter((other) => getStageIndex(other) < index);
          for (const other of earlierNames) expect(status.passedStages).toContain(stages[getStageIndex(other)].name);
          const updatingNames = stageNames.filter(
            (other) => getClusterDigest(status, other) === digest && !isHealthy(other),
          );
          expect(updatingNames.length).toBeLessThanOrEqual(stages[index].maxConcurrency);
          if (earlierNames.length > 0) counts.laterStarts++;
          if (stageNames.length > stages[index].maxConcurrency) counts.limitedStarts++;
        }
      }
    },
  );
  await fc.assert(property, { seed: 20, numRuns: 200 });
  expect(Math.min(...Object.values(counts))).toBeGreaterThan(10);
});
