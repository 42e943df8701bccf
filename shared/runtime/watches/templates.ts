import { HASHED_BINDING_NAME } from "../../api/keys.ts";
import type { KubeObject } from "../../api/meta.ts";
import { isSkippedNamespace } from "../../domain/matching/skipped.ts";
import { CLAIM_KEYS } from "../../domain/propagation/claim-metadata.ts";
import { getTemplateContent } from "../../domain/propagation/template-revision.ts";
import { defineField, defineWatch } from "../watch.ts";
import { bindingWatch } from "./bindings.ts";
import { statusField, terminatingField } from "./common-fields.ts";
import { propagationPolicyWatch } from "./policies.ts";

/** Leaves out the claim, and the generation, which claiming a Deployment raises. */
export const templateContentField = defineField("content", (template: KubeObject) => [
  template.metadata.uid,
  getTemplateContent(template, (key) => !CLAIM_KEYS.has(key)),
]);

export const hashedBindingField = defineField(
  "hashedBinding",
  ({ metadata }: KubeObject) => metadata.annotations?.[HASHED_BINDING_NAME],
);

/** Users' objects on the control plane, of the kinds that policies, bindings and dependencies name. */
export const templateWatch = defineWatch({
  name: "template",
  server: "plane",
  types: [],
  sourceWatches: [propagationPolicyWatch, bindingWatch],
  cache: {},
  isIgnored: ({ metadata }, settings) => isSkippedNamespace(metadata.namespace, settings),
  // No trigger names these. They appear only in the `parts` of events.
  ownFields: [statusField, terminatingField],
});
