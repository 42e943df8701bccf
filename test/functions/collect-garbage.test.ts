import { expect, it, vi } from "vitest";
import { bindResource } from "../../functions/bind-resource/index.ts";
import { collectGarbage } from "../../functions/collect-garbage/index.ts";
import { manageCluster } from "../../functions/manage-cluster/index.ts";
import { renderWork } from "../../functions/render-work/index.ts";
import { scheduleBinding } from "../../functions/schedule-binding/index.ts";
import { deployments } from "../../infra/sandbox/readiness.ts";
import { resourceBindings } from "../../shared/api/binding.ts";
import { BINDING_ID_LABEL, BINDING_NAME, BINDING_NAMESPACE } from "../../shared/api/keys.ts";
import { getRef, isTerminating } from "../../shared/api/meta.ts";
import { works } from "../../shared/api/work.ts";
import { ApiError } from "../../shared/kube/transport/errors.ts";
import { buildDeployment, buildWork } from "../support/objects.ts";
import { assertIdempotent } from "./support/assertions.ts";
import { createHarnessWithDeployment, WEB, WEB_BINDING } from "./support/fixtures.ts";

const functions = [manageCluster, bindResource, scheduleBinding, renderWork, collectGarbage];

it("deletes nothing while the template exists", async () => {
  const harness = await createHarnessWithDeployment({ functions });
  expect(harness.plane.list(works).map(isTerminating)).toEqual([false, false]);
  await assertIdempotent(harness, collectGarbage);
});

it("deletes the binding of a deleted template", async () => {
  const harness = await createHarnessWithDeployment({ functions });
  harness.plane.delete(deployments, WEB);
  await harness.runUntilIdle();
  expect(harness.plane.list(resourceBindings)).toEqual([]);
  await assertIdempotent(harness, collectGarbage);
});

it("deletes the Works of a binding that was removed without its finalizer", async () => {
  const harness = await createHarnessWithDeployment({ functions });
  harness.plane.delete(deployments, WEB);
  harness.plane.patch(resourceBindings, WEB_BINDING, { metadata: { finalizers: null } });
  harness.plane.delete(resourceBindings, WEB_BINDING);
  await harness.runUntilIdle();
  expect(harness.plane.list(works).map(isTerminating)).toEqual([true, true]);
});

it("keeps the Works of a binding that loses its labels, which gets its ID back", async () => {
  const harness = await createHarnessWithDeployment({ functions });
  const { labels } = harness.plane.get(resourceBindings, WEB_BINDING).metadata;
  const originalWorks = harness.plane.list(works);
  harness.plane.patch(resourceBindings, WEB_BINDING, { metadata: { labels: null } });
  await harness.runStep(bindResource, "bind", getRef(harness.plane.get(deployments, WEB)));
  await harness.runUntilIdle();
  expect(harness.plane.get(resourceBindings, WEB_BINDING).metadata.labels).toEqual(labels);
  await assertIdempotent(harness, collectGarbage);
  expect(harness.plane.list(works)).toEqual(originalWorks);
});

it("keeps the binding if the template cannot be read", async () => {
  const harness = await createHarnessWithDeployment({ functions });
  const binding = harness.plane.get(resourceBindings, WEB_BINDING);
  harness.plane.beforeRequest = ({ path }) => {
    if (path.includes("/deployments/")) throw new ApiError("GET deployment", 403);
  };
  await expect(harness.runStep(collectGarbage, "collect-binding", getRef(binding))).rejects.toMatchObject({
    status: 403,
  });
  expect(harness.plane.get(resourceBindings, WEB_BINDING)).toEqual(binding);
});

it.for([
  ["deleted", "deleted-deployment"],
  ["replaced by another of its name", WEB_BINDING.name],
])("deletes a Work that was created after its binding was %s, with no list", async ([, bindingName]) => {
  const harness = await createHarnessWithDeployment({ functions });
  const readPage = vi.spyOn(harness.plane.kube, "readPage");
  const annotations = { [BINDING_NAMESPACE]: "default", [BINDING_NAME]: bindingName };
  const metadata = { annotations, labels: { [BINDING_ID_LABEL]: "id" } };
  const work = harness.plane.create(buildWork("a", buildDeployment("deleted"), { metadata }));
  await harness.runUntilIdle();
  expect(harness.plane.get(works, work.metadata)).toBeUndefined();
  expect(readPage).not.toHaveBeenCalled();
});
