import { customResourceDefinitions } from "../../api/builtin.ts";
import { omitSchema } from "../../api/resource-type.ts";
import { interpreterConfigurationTypes } from "../../domain/interpreters/configurations.ts";
import { defineWatch } from "../watch.ts";
import { generationField } from "./common-fields.ts";

export const interpreterWatch = defineWatch({
  name: "interpreter",
  server: "plane",
  types: interpreterConfigurationTypes,
  definesRules: true,
  invalidatesCaches: true,
  ownFields: [
    generationField,
    { name: "targets", read: ({ spec, webhooks }) => [spec?.target, webhooks?.map(({ rules }) => rules)] },
  ],
});

/** A CRD's schemas may be megabytes, so only its generation shows that its scale subresource may have changed. */
export const definitionWatch = defineWatch({
  name: "definition",
  server: "plane",
  types: [omitSchema(customResourceDefinitions)],
  metadataOnly: true,
  isOptional: true,
  invalidatesCaches: [generationField],
});

/** The `cacheWatches` of a function that runs a control plane's own rules. */
export const RULE_WATCHES = [interpreterWatch, definitionWatch];
