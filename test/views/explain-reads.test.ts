import { range, sumBy } from "es-toolkit";
import { expect, it } from "vitest";
import { getRef } from "../../shared/api/meta.ts";
import { getHashedName } from "../../shared/api/names.ts";
import { readExplanation } from "../../shared/views/explain/read-explanation.ts";
import { parseExplainTarget } from "../../shared/views/explain/target.ts";
import { Inventory } from "../../shared/views/inventory.ts";
import { readInputs } from "../../shared/views/plan/inputs.ts";
import {
  buildBinding,
  buildCluster,
  buildDeployment,
  buildNamespacedObject,
  buildObject,
  buildPolicy,
} from "../support/objects.ts";
import { createRecordingPlane, silentReporter } from "./recording-plane.ts";

const spec = { clusters: [{ name: "a", replicas: 2 }] };
const buildWorkload = (name: string) => [buildDeployment(name), buildBinding(name, { spec })];

async function explainWorkload(text: string, objects: object[], files: object[] = []) {
  const { plane, exchanges } = createRecordingPlane([buildCluster("a"), ...objects]);
  const templateFilter = parseExplainTarget([text]);
  const inputs = await readInputs({
    kube: plane.kube,
    settings: plane.settings,
    inventory: new Inventory(),
    manifests: files.map((value, index) => ({ file: "manifests.yaml", index, value })),
    namespace: "default",
    reporter: silentReporter,
    templateFilter,
  });
  const explanation = await readExplanation(templateFilter, inputs);
  const objectCount = sumBy(exchanges, ({ response }) => response.items?.length ?? 0);
  return { explanation, requestCount: exchanges.length, objectCount };
}

const web = buildDeployment("web");
const volume = buildObject("v1", "PersistentVolume", { name: "data" });
const role = buildNamespacedObject("rbac.authorization.k8s.io/v1", "Role", "reader");
const roleBinding = buildBinding("reader", {
  metadata: { name: "reader-role" },
  spec: { ...spec, resource: getRef(role) },
});
const volumeBinding = buildBinding("data", {
  kind: "ClusterResourceBinding",
  metadata: { name: "data-persistentvolume", namespace: undefined },
  spec: { ...spec, resource: getRef(volume) },
});

it.each([
  ["a default binding name", "deploy/web", buildWorkload("web"), []],
  [
    "a hashed binding name",
    "deploy/web",
    [web, buildBinding("web", { metadata: { name: getHashedName(getRef(web)) }, spec })],
    [],
  ],
  ["a deleted template", "deploy/web", [buildBinding("web", { spec })], []],
  ["a cluster-scoped binding", "pv/data", [volumeBinding], []],
  ["a template in a file", "role/reader", [roleBinding], [role]],
])("makes the same reads among 30 other workloads as alone, for %s", async (_, text, objects, files) => {
  const policy = buildPolicy("web");
  const alone = await explainWorkload(text, [policy, ...objects], files);
  const others = range(30).flatMap((index) => buildWorkload(`app-${index}`));
  const amongOthers = await explainWorkload(text, [policy, ...objects, ...others], files);
  expect(alone.explanation.current).toEqual({ a: 2 });
  expect(amongOthers).toMatchObject({ requestCount: alone.requestCount, objectCount: alone.objectCount });
  expect(amongOthers.explanation.current).toEqual({ a: 2 });
});

it.each([
  ["a binding with a custom name", "deploy/web", [buildBinding("web", { metadata: { name: "custom" }, spec })]],
  ["a kind that no policy names", "role/reader", [roleBinding]],
])("lists the bindings to find %s", async (_, text, objects) => {
  expect((await explainWorkload(text, objects)).explanation.current).toEqual({ a: 2 });
});

it("reads the template of a kind that only another workload's binding names", async () => {
  const objects = [roleBinding, { ...role, metadata: { ...role.metadata, name: "writer" } }];
  expect((await explainWorkload("role/writer", objects)).explanation.waitsFor).toMatchObject([{ code: "NoPolicy" }]);
});

it("suggests the name of a live workload", async () => {
  await expect(explainWorkload("deployment/wbe", buildWorkload("web"))).rejects.toThrow(
    'did you mean "deployment/web"?',
  );
});
