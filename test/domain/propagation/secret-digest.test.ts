import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { TEMPLATE_REVISION } from "../../../shared/api/keys.ts";
import { setAnnotation } from "../../../shared/api/records.ts";
import { builtInInterpreter } from "../../../shared/domain/interpreters/built-in-interpreter.ts";
import { applyTemplateEdits, buildEmptyBinding } from "../../../shared/domain/propagation/binding.ts";
import { computeBindingUpdate } from "../../../shared/domain/propagation/binding-update.ts";
import { DIGEST_KEY } from "../../../shared/domain/propagation/digest-key.ts";
import { getRecordedRevision, hasObservedRevision } from "../../../shared/domain/propagation/template-revision.ts";
import { renderWork } from "../../../shared/domain/rendering/render.ts";
import { computeDigest } from "../../../shared/json/digest.ts";
import { createBindInputs } from "../../../shared/repositories/bind-inputs.ts";
import { buildCluster, buildPolicy } from "../../support/objects.ts";

const buildSecret = (pin, metadata = {}) => ({
  apiVersion: "v1",
  kind: "Secret",
  metadata: { namespace: "default", name: "pin", uid: "s", resourceVersion: "10", ...metadata },
  data: { pin: btoa(pin) },
});
const buildPolicyMatch = (clusterName, spec = {}) => ({
  type: "governed",
  policy: buildPolicy("pin", {
    metadata: { uid: "p", resourceVersion: "5" },
    spec: { placement: { clusterAffinity: { clusterNames: [clusterName] } }, ...spec },
  }),
});
const LAZY_MATCH = buildPolicyMatch("b", { activationPreference: "Lazy" });
const getTarget = (binding) => binding.spec.placement.clusterAffinity.clusterNames[0];
const increaseVersion = (object) => ({
  ...object,
  metadata: { ...object.metadata, resourceVersion: `${object.metadata.resourceVersion}0` },
});
const editSecret = (secret) => increaseVersion({ ...secret, data: { pin: btoa("654321") } });

/** Simulates one run of `bind-resource`. */
function reconcileSecret(policyMatch, template, binding?) {
  const update = computeBindingUpdate(createBindInputs(builtInInterpreter), policyMatch, template, binding);
  const secret = update.template === template ? template : increaseVersion(update.template);
  return { secret, binding: update.buildBinding(secret) };
}

test("equal Secrets under one policy have different digests, and the binding does not contain the key", () => {
  const [first, second] = [1, 2].map(() => reconcileSecret(buildPolicyMatch("a"), buildSecret("123456")));
  expect(getRecordedRevision(first.binding).content).not.toBe(getRecordedRevision(second.binding).content);
  expect(getRecordedRevision(first.binding).metadata).not.toBe(getRecordedRevision(second.binding).metadata);
  expect(JSON.stringify(first.binding)).not.toContain(first.secret.metadata.annotations[DIGEST_KEY]);
  expect(reconcileSecret(buildPolicyMatch("a"), first.secret, first.binding)).toEqual(first);
});

test("a dependency's record does not depend on its content, and still follows an edit", () => {
  const [secret, otherSecret] = ["123456", "654321"].map((pin) => buildSecret(pin, { annotations: { applied: pin } }));
  const binding = buildEmptyBinding(secret, randomUUID());
  expect(getRecordedRevision(binding)).toEqual(getRecordedRevision(buildEmptyBinding(otherSecret, randomUUID())));
  expect(
    getRecordedRevision(applyTemplateEdits(createBindInputs(builtInInterpreter), editSecret(secret), binding)),
  ).not.toEqual(getRecordedRevision(binding));
});

test("a Lazy policy waits for an edit of the Secret", () => {
  const { secret, binding } = reconcileSecret(buildPolicyMatch("a"), buildSecret("123456"));
  expect(getTarget(reconcileSecret(LAZY_MATCH, increaseVersion(secret), binding).binding)).toBe("a");
  expect(hasObservedRevision(binding, editSecret(secret))).toBe(false);
  expect(getTarget(reconcileSecret(LAZY_MATCH, editSecret(secret), binding).binding)).toBe("b");
});

describe("a record of version 0.1.0", () => {
  const current = reconcileSecret(buildPolicyMatch("a"), buildSecret("123456"));
  const secret = setAnnotation(current.secret, DIGEST_KEY, undefined);
  const { resourceVersion, labels, annotations } = secret.metadata;
  const content = computeDigest([{}, {}, { data: secret.data }]);
  const record = { resourceVersion, content, metadata: computeDigest([labels, annotations, undefined]) };
  const binding = setAnnotation(current.binding, TEMPLATE_REVISION, JSON.stringify(record));

  test("still matches its Secret", () => {
    expect([hasObservedRevision(binding, secret), hasObservedRevision(binding, editSecret(secret))]).toEqual([
      true,
      false,
    ]);
  });

  test.each([
    ["its policy", buildPolicyMatch("a")],
    ["a Lazy policy", LAZY_MATCH],
    ["no policy", { type: "unmatched" }],
  ])("loses its digests under %s, with no change of the spec", (_, policyMatch) => {
    const migrated = reconcileSecret(policyMatch, secret, binding);
    expect(JSON.stringify(migrated.binding)).not.toMatch(new RegExp(`${record.content}|${record.metadata}`));
    expect(migrated.binding.spec).toEqual(binding.spec);
    expect(hasObservedRevision(migrated.binding, migrated.secret)).toBe(true);
  });

  test("renders the same Work after its migration", () => {
    const input = {
      newWorkId: randomUUID(),
      interpreter: builtInInterpreter,
      cluster: buildCluster("a"),
      overrides: { clusterWide: [], namespaced: [] },
    };
    const existing = renderWork({ ...input, binding, template: secret });
    const migrated = reconcileSecret(buildPolicyMatch("a"), secret, binding);
    expect(renderWork({ ...input, binding: migrated.binding, template: migrated.secret, existing })).toEqual(existing);
  });

  test("does not hide an edit from a Lazy policy", () => {
    expect(getTarget(reconcileSecret(LAZY_MATCH, editSecret(secret), binding).binding)).toBe("b");
  });
});
