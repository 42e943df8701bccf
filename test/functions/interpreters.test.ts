import { expect, it } from "vitest";
import { deployments } from "../../infra/sandbox/readiness.ts";
import { resourceBindings } from "../../shared/api/binding.ts";
import { Interpreter } from "../../shared/domain/interpreters/interpreter.ts";
import { deployment as deploymentRules } from "../../shared/domain/interpreters/kinds/deployment.ts";
import { buildDeployment, buildPolicy } from "../support/objects.ts";
import { Harness } from "./support/harness.ts";

it("applies each control plane's own interpreter to the same Deployment", async () => {
  const interpreter = new Interpreter([{ ...deploymentRules, getReplicas: () => 6, getHealthCause: () => undefined }]);
  const harnesses = [new Harness(), new Harness({ interpreter })];
  const name = { namespace: "default", name: "web" };
  const replicaScheduling = { replicaSchedulingType: "Divided", replicaDivisionPreference: "Weighted" };
  for (const harness of harnesses) {
    for (const clusterName of ["a", "b"]) harness.addMember(clusterName);
    harness.plane.create(buildPolicy("web", { spec: { placement: { replicaScheduling } } }));
    harness.plane.create(buildDeployment("web", { spec: { replicas: 2 } }));
  }
  for (const harness of harnesses) await harness.runFor(1000);

  const results = harnesses.map(({ plane, members, failures }) => ({
    replicas: [...members.values()].map((member) => member.get(deployments, name)?.spec.replicas),
    health: plane.list(resourceBindings)[0].status.aggregatedStatus.map(({ health }) => health),
    failures,
  }));
  expect(results).toEqual([
    { replicas: [1, 1], health: ["Unhealthy", "Unhealthy"], failures: [] },
    { replicas: [3, 3], health: ["Healthy", "Healthy"], failures: [] },
  ]);
});
