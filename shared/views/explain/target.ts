import { uniqBy } from "es-toolkit";
import { bindingTypes } from "../../api/binding.ts";
import { type GroupVersionKind, getGroup, getGroupKind, getRef, type ObjectRef } from "../../api/meta.ts";
import { formatSuggestion } from "../../api/unknown-fields.ts";
import { getTemplateRef } from "../../domain/bindings/ownership.ts";
import { isBuiltIn } from "../../domain/interpreters/built-in-kinds.ts";
import { InputError } from "../../text/input-error.ts";
import { formatShortName } from "../names.ts";
import type { PlanInputs } from "../plan/inputs.ts";
import type { TemplateFilter } from "../plan/live-objects.ts";
import { type BoundTemplate, buildTemplatelessEntry, createBinder } from "../plan/workloads.ts";

/** The kinds that are searched even if no policy names them, with kubectl's short names. */
const COMMON_KINDS: (GroupVersionKind & { shortName?: string })[] = [
  { apiVersion: "apps/v1", kind: "Deployment", shortName: "deploy" },
  { apiVersion: "apps/v1", kind: "StatefulSet", shortName: "sts" },
  { apiVersion: "apps/v1", kind: "DaemonSet", shortName: "ds" },
  { apiVersion: "apps/v1", kind: "ReplicaSet", shortName: "rs" },
  { apiVersion: "batch/v1", kind: "Job" },
  { apiVersion: "batch/v1", kind: "CronJob", shortName: "cj" },
  { apiVersion: "v1", kind: "Pod", shortName: "po" },
  { apiVersion: "v1", kind: "Service", shortName: "svc" },
  { apiVersion: "v1", kind: "ConfigMap", shortName: "cm" },
  { apiVersion: "v1", kind: "Secret" },
  { apiVersion: "v1", kind: "ServiceAccount", shortName: "sa" },
  { apiVersion: "v1", kind: "PersistentVolumeClaim", shortName: "pvc" },
  { apiVersion: "v1", kind: "PersistentVolume", shortName: "pv" },
  { apiVersion: "v1", kind: "Namespace", shortName: "ns" },
  { apiVersion: "networking.k8s.io/v1", kind: "Ingress", shortName: "ing" },
  { apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition", shortName: "crd" },
];

/** A workload as the user named it. */
export interface ExplainTarget extends TemplateFilter {
  text: string;
}

/** Parses `deployment/web` or `deployment web`. The kind may be plural or short, and may end in its group. */
export function parseExplainTarget(args: readonly string[]): ExplainTarget {
  const text = args.join("/");
  const [type, name, ...rest] = text.split("/");
  if (!type || !name || rest.length > 0)
    throw new InputError(`expected KIND/NAME, such as deployment/web, not "${text}"`);
  const [kindText = "", ...qualifiers] = type.toLowerCase().split(".");
  const isKind = ({ apiVersion, kind }: GroupVersionKind): boolean => {
    const singular = kind.toLowerCase();
    const shortName = COMMON_KINDS.find((common) => common.kind === kind)?.shortName;
    const kindNames = [singular, `${singular}s`, `${singular}es`, singular.replace(/y$/, "ies"), shortName];
    const groups = ["", getGroup(apiVersion), apiVersion.split("/").reverse().join(".")];
    return kindNames.includes(kindText) && groups.includes(qualifiers.join("."));
  };
  return {
    text,
    name,
    isKind,
    selectKinds: (known) => uniqBy([...known, ...COMMON_KINDS].filter(isKind), getGroupKind),
  };
}

export async function findExplainTarget(target: ExplainTarget, inputs: PlanInputs): Promise<BoundTemplate> {
  const { inventory, namespace } = inputs;
  const isInScope = (ref: ObjectRef): boolean => (ref.namespace ?? namespace) === namespace;
  const isNamed = (ref: ObjectRef): boolean => ref.name === target.name && target.isKind(ref);
  const isTarget = (ref: ObjectRef): boolean => isNamed(ref) && isInScope(ref);
  const templates = inventory.listTemplates();
  // As in kubectl, a kind without a group means the built-in one, if that exists.
  const matches = templates.filter((each) => isTarget(getRef(each)));
  const template = matches.find(isBuiltIn) ?? matches[0];
  if (template) return createBinder(inputs)(template);
  const bindings = bindingTypes.flatMap((type) => inventory.getCollection(type).items);
  const binding = bindings.find((each) => isTarget(getTemplateRef(each)));
  if (binding) return buildTemplatelessEntry(binding);

  const known = [...templates.map(getRef), ...bindings.map(getTemplateRef)];
  const otherNamespace = known.find(isNamed)?.namespace;
  const hint = otherNamespace
    ? `; try -n ${otherNamespace}`
    : formatSuggestion(target.text, known.filter(isInScope).map(formatShortName));
  throw new InputError(`there is no ${target.text} in the namespace ${namespace}${hint}`);
}
