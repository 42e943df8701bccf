import { describe, expect, it } from "vitest";
import type { Binding } from "../../../shared/api/binding.ts";
import { TEMPLATE_REVISION } from "../../../shared/api/keys.ts";
import type { KubeObject } from "../../../shared/api/meta.ts";
import { setAnnotation } from "../../../shared/api/records.ts";
import { builtInInterpreter } from "../../../shared/domain/interpreters/built-in-interpreter.ts";
import { buildDesiredBinding } from "../../../shared/domain/propagation/binding.ts";
import { computeBindingUpdate } from "../../../shared/domain/propagation/binding-update.ts";
import { setClaim } from "../../../shared/domain/propagation/claim-metadata.ts";
import { getRevisionId, hasObservedRevision } from "../../../shared/domain/propagation/template-revision.ts";
import { createBindInputs } from "../../../shared/repositories/bind-inputs.ts";
import { buildDeployment, buildPolicy } from "../../support/objects.ts";

const buildTemplate = (resourceVersion: string, { metadata = {}, ...changes }: Record<string, object> = {}) =>
  buildDeployment("web", { metadata: { uid: "t", resourceVersion, ...metadata }, ...changes });
const buildVersionedPolicy = (spec: object, resourceVersion = "5") =>
  buildPolicy("web", { metadata: { uid: "p", resourceVersion }, spec });
const buildPlacementSpec = (name: string) => ({ placement: { clusterAffinity: { clusterNames: [name] } } });
const defaultPolicy = buildVersionedPolicy(buildPlacementSpec("a"));
const initialBinding = buildDesiredBinding(createBindInputs(builtInInterpreter), buildTemplate("10"), defaultPolicy);
const buildBindingWithSpec = (spec: object): Binding => ({
  ...initialBinding,
  spec: { ...initialBinding.spec, ...spec },
});

describe("buildDesiredBinding", () => {
  it("builds a binding with an owner, a permanent ID and replicas", () => {
    expect(initialBinding).toMatchObject({
      metadata: {
        name: "web-deployment",
        finalizers: ["karmada.io/binding-controller"],
        labels: { "resourcebinding.karmada.io/permanent-id": expect.any(String) },
        ownerReferences: [{ kind: "Deployment", uid: "t", controller: true }],
      },
      spec: { replicas: 2, resource: { uid: "t", resourceVersion: "10" }, ...buildPlacementSpec("a") },
    });
  });

  it("changes nothing for a status write", () => {
    expect(
      buildDesiredBinding(
        createBindInputs(builtInInterpreter),
        buildTemplate("11", { status: { replicas: 2 } }),
        defaultPolicy,
        initialBinding,
      ),
    ).toEqual(initialBinding);
  });

  it("records a Karmada annotation without counting it as a user's edit", () => {
    const annotated = buildTemplate("11", {
      metadata: { annotations: { "work.karmada.io/conflict-resolution": "overwrite" } },
    });
    const next = buildDesiredBinding(createBindInputs(builtInInterpreter), annotated, defaultPolicy, initialBinding);
    expect([next.spec.resource.resourceVersion, getRevisionId(next)]).toEqual(["11", getRevisionId(initialBinding)]);
  });

  it("blocks rendering of an edit until the binding has recorded it", () => {
    const scaled = buildTemplate("11", { spec: { replicas: 3 } });
    expect(hasObservedRevision(initialBinding, scaled)).toBe(false);
    expect(
      hasObservedRevision(
        buildDesiredBinding(createBindInputs(builtInInterpreter), scaled, defaultPolicy, initialBinding),
        scaled,
      ),
    ).toBe(true);
    const rewrittenByKarmada = buildBindingWithSpec({
      resource: { ...initialBinding.spec.resource, resourceVersion: "11" },
    });
    expect(hasObservedRevision(rewrittenByKarmada, scaled)).toBe(true);
  });

  it("takes over a Karmada binding without changing its spec", () => {
    const karmadaBinding = setAnnotation(initialBinding, TEMPLATE_REVISION, undefined);
    const explicitPolicy = buildVersionedPolicy({ ...buildPlacementSpec("a"), propagateDeps: false });
    const adopted = buildDesiredBinding(
      createBindInputs(builtInInterpreter),
      buildTemplate("30"),
      explicitPolicy,
      karmadaBinding,
    );
    expect(adopted.spec).toEqual(karmadaBinding.spec);
    expect(
      buildDesiredBinding(createBindInputs(builtInInterpreter), buildTemplate("31"), explicitPolicy, adopted),
    ).toEqual(adopted);
  });

  it.each([
    [{ dispatching: true }, { scheduling: true }, { dispatching: true, scheduling: true }],
    [undefined, { dispatching: true, scheduling: false }, { scheduling: false }],
    [undefined, { dispatching: true }, undefined],
  ])(
    "merges the policy suspension %j and the stored suspension %j into %j",
    (policySuspension, storedSuspension, expected) => {
      const next = buildDesiredBinding(
        createBindInputs(builtInInterpreter),
        buildTemplate("10"),
        buildVersionedPolicy({ suspension: policySuspension }),
        buildBindingWithSpec({ suspension: storedSuspension }),
      );
      expect(next.spec.suspension ?? undefined).toEqual(expected);
    },
  );
});

describe("a Lazy policy", () => {
  const lazyPolicy = buildVersionedPolicy({ ...buildPlacementSpec("b"), activationPreference: "Lazy" }, "20");
  const reconcileTemplate = (template: KubeObject, binding?: Binding) => {
    const update = computeBindingUpdate(
      createBindInputs(builtInInterpreter),
      { type: "governed", policy: lazyPolicy },
      template,
      binding,
    );
    return { template: update.template, binding: update.buildBinding(update.template) };
  };

  it("changes a binding at the user's next edit, and not before", () => {
    expect(reconcileTemplate(buildTemplate("30"), initialBinding).binding?.spec).toMatchObject(buildPlacementSpec("a"));
    expect(
      reconcileTemplate(buildTemplate("30", { spec: { replicas: 3 } }), initialBinding).binding?.spec,
    ).toMatchObject(buildPlacementSpec("b"));
  });

  it("immediately binds a newer template, and one whose binding was deleted", () => {
    expect(reconcileTemplate(buildTemplate("21")).binding).toBeDefined();
    expect(reconcileTemplate(setClaim(buildTemplate("10"), lazyPolicy)).binding).toBeDefined();
  });

  it("claims an older template without binding it until it is edited", () => {
    const { template, binding } = reconcileTemplate(buildTemplate("10"));
    const metadata = { ...template.metadata, resourceVersion: "25" };
    expect([binding, reconcileTemplate(buildTemplate("25", { metadata })).binding]).toEqual([undefined, undefined]);
    const edited = reconcileTemplate(buildTemplate("25", { metadata, spec: { replicas: 3 } }));
    expect(edited.binding?.spec.replicas).toBe(3);
    expect(JSON.stringify(edited.template)).not.toContain("awaiting-edit");
  });
});
