import { globSync, readFileSync } from "node:fs";
import { toMerged } from "es-toolkit";
import { expect, it } from "vitest";
import { configSchema } from "../../infra/control-planes/config-file.ts";
import { installedKinds } from "../../infra/deploy/install/kinds.ts";
import type { KubeObject } from "../../shared/api/meta.ts";
import { getSchemaError } from "../../shared/api/resource-type.ts";
import { settingsSchema } from "../../shared/api/settings.ts";
import { getStrictSchemaError } from "../../shared/api/unknown-fields.ts";
import { getPolicyError } from "../../shared/domain/admission/policies.ts";
import { builtInInterpreter } from "../../shared/domain/interpreters/built-in-interpreter.ts";
import { parseCloudEvent } from "../../shared/outcomes/index.ts";
import { parseDocuments } from "../../shared/views/manifests/documents.ts";
import { getManifestError } from "../../shared/views/manifests/validation.ts";
import { PAGES, readCodeBlocks } from "./markdown.ts";

/** A block that shows part of an object is labelled with its kind, and is merged into this object. */
const BASE_OBJECTS: Record<string, object> = {
  PropagationPolicy: {
    apiVersion: "policy.karmada.io/v1alpha1",
    metadata: { namespace: "default" },
    spec: { resourceSelectors: [{ apiVersion: "apps/v1", kind: "Deployment" }], placement: {} },
  },
  Job: { apiVersion: "batch/v1" },
  ClusterRole: { apiVersion: "rbac.authorization.k8s.io/v1" },
  ValidatingWebhookConfiguration: { apiVersion: "admissionregistration.k8s.io/v1" },
  Application: { apiVersion: "argoproj.io/v1alpha1" },
};

const parseObjects = (text: string): object[] => parseDocuments("example", text).map(({ value }) => value as object);

function getValidationError(value: object): string | undefined {
  const object = value as KubeObject;
  const ownKind = installedKinds.find(({ type }) => type.kind === object.kind);
  // A Work embeds manifests, whose fields its schema does not list.
  const validateSchema = object.kind === "Work" ? getSchemaError : getStrictSchemaError;
  return (
    getManifestError(builtInInterpreter, object) ??
    getPolicyError(object) ??
    (ownKind && validateSchema(ownKind.type, object))
  );
}

function assertValidObjects(objects: object[]): void {
  expect(objects).not.toEqual([]);
  expect(objects.map(getValidationError).filter(Boolean)).toEqual([]);
}

function assertValidConfig(value: unknown): void {
  const config = configSchema.parse(value);
  for (const { settings } of [config, ...config.controlPlanes]) settingsSchema.parse(settings ?? {});
}

const blocks = PAGES.flatMap((page) => readCodeBlocks(page).map((block, index) => ({ page, index, ...block })));

// The chart's templates are not YAML until Helm renders them. The Helm integration test installs them.
it.each(globSync(["docs/examples/{,pool/,shop/,chart/crds/}*.yaml"]))("%s contains valid objects", (file) => {
  assertValidObjects(parseObjects(readFileSync(file, "utf8")));
});

it.each(blocks.filter(({ language }) => language === "yaml"))("$page has valid YAML in block $index", (block) => {
  const { label, text } = block;
  const objects = parseObjects(text);
  if (label === undefined) assertValidObjects(objects);
  else if (label === "config") assertValidConfig(objects[0]);
  else if (label.endsWith(".yaml")) expect(`${text}\n`).toBe(readFileSync(label, "utf8"));
  else {
    const base = toMerged({ kind: label, metadata: { name: "example" } }, BASE_OBJECTS[label] ?? {});
    assertValidObjects(objects.map((fragment) => toMerged(base, fragment)));
  }
});

it.each(blocks.filter(({ language }) => language === "json"))("$page has valid JSON in block $index", ({ text }) => {
  const value = JSON.parse(text);
  if ("specversion" in value) expect(parseCloudEvent(value).type).toBe(value.type);
});
