import { expect, test } from "vitest";
import { getRetention } from "../../../shared/domain/bindings/retention.ts";
import { builtInInterpreter } from "../../../shared/domain/interpreters/built-in-interpreter.ts";
import { buildDesiredBinding } from "../../../shared/domain/propagation/binding.ts";
import { computeBindingUpdate } from "../../../shared/domain/propagation/binding-update.ts";
import { computeMatchScore } from "../../../shared/domain/propagation/policy-ranking.ts";
import { createBindInputs } from "../../../shared/repositories/bind-inputs.ts";
import { buildDeployment, buildPolicy } from "../../support/objects.ts";

const buildObject = (kind: string, name: string, metadata = {}, type?: string) => ({
  apiVersion: kind === "Role" ? "rbac.authorization.k8s.io/v1" : "v1",
  kind,
  type,
  metadata: { namespace: "default", name, uid: "uid-1", ...metadata },
});
const buildToken = (name: string) =>
  buildObject(
    "Secret",
    name,
    { annotations: { "kubernetes.io/service-account.name": "ci" } },
    "kubernetes.io/service-account-token",
  );
const buildKindPolicy = ({ apiVersion, kind }, selector = {}) =>
  buildPolicy("all", { metadata: { uid: "uid-2" }, spec: { resourceSelectors: [{ apiVersion, kind, ...selector }] } });

function computeScores(object) {
  const selectors = [{}, { labelSelector: {} }, { name: object.metadata.name }];
  return selectors.map((selector) => computeMatchScore(buildKindPolicy(object, selector), object));
}

test.each([
  buildObject("Secret", "sh.helm.release.v1.web.v1", {}, "helm.sh/release.v1"),
  buildObject("ConfigMap", "sh.helm.release.v1.web.v1", { labels: { owner: "helm" } }),
  buildObject("ConfigMap", "kube-root-ca.crt"),
  buildObject("ConfigMap", "set", { labels: { "applyset.kubernetes.io/id": "a" } }),
  buildObject("Secret", "bootstrap-token-abcdef", {}, "bootstrap.kubernetes.io/token"),
  buildObject("Secret", "east", { labels: { "argocd.argoproj.io/secret-type": "cluster" } }),
  buildToken("ci-token-x7k2p"),
  buildObject("ServiceAccount", "default"),
  buildObject("Service", "kubernetes"),
  buildObject("Role", "reader", { labels: { "kubernetes.io/bootstrapping": "rbac-defaults" } }),
])("$kind $metadata.name is selected only by name", (object) => {
  expect(computeScores(object)).toEqual([0, 0, 3]);
});

test.each([
  buildObject("Secret", "kube-root-ca.crt"),
  buildObject("ConfigMap", "settings", { labels: { owner: "helm" } }),
  buildObject("Secret", "git", { labels: { "argocd.argoproj.io/secret-type": "repository" } }),
  buildToken("ci-token"),
  buildObject("ServiceAccount", "web"),
])("$kind $metadata.name is an ordinary template", (object) => {
  expect(computeScores(object)).toEqual([1, 2, 3]);
});

test("a member object is retained even if its manifest predates the label that made its template internal", () => {
  const manifest = buildObject("ConfigMap", "set");
  const existing = buildDesiredBinding(createBindInputs(builtInInterpreter), manifest, buildKindPolicy(manifest));
  existing.spec.clusters = [{ name: "east" }];
  const policyMatch = { type: "unmatched", internalObject: "kubectl's record of an ApplySet" } as const;
  const binding = computeBindingUpdate(
    createBindInputs(builtInInterpreter),
    policyMatch,
    manifest,
    existing,
  ).buildBinding(manifest);
  expect(binding.spec.clusters).toBeUndefined();
  expect(getRetention(binding, manifest, false)?.reason).toBe("InternalObject");
});

test("a cluster's CA bundle is not a dependency", () => {
  const volumes = ["kube-root-ca.crt", "settings"].map((name) => ({ name, configMap: { name } }));
  const template = buildDeployment("web", { spec: { template: { spec: { volumes } } } });
  expect(builtInInterpreter.getDependencies(template).map(({ name }) => name)).toEqual(["settings"]);
});
