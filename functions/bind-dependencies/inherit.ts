import { LRUCache } from "lru-cache";
import { type Binding, resourceBindings } from "../../shared/api/binding.ts";
import type { KubeObject } from "../../shared/api/meta.ts";
import { omitSchema } from "../../shared/api/resource-type.ts";
import { getPathValue, setPathValue } from "../../shared/json/tree.ts";
import type { Context } from "../../shared/runtime/function.ts";

/** A dependency with no policy of its own takes `dominantValue` if any parent has it, and otherwise `defaultValue`. */
const INHERITED_SETTINGS = [
  { field: "conflictResolution", dominantValue: "Overwrite", defaultValue: "Abort" },
  { field: "preserveResourcesOnDeletion", dominantValue: true, defaultValue: undefined },
] as const;
type InheritedSetting = (typeof INHERITED_SETTINGS)[number];

const hasDominantValue = (binding: KubeObject, { field, dominantValue }: InheritedSetting): boolean =>
  getPathValue(binding, ["spec", field]) === dominantValue;

export function hasInheritedSettings(binding: Binding): boolean {
  return !binding.spec.placement && INHERITED_SETTINGS.some((setting) => hasDominantValue(binding, setting));
}

/** Whether `inheritParentSettings` would read and change nothing. */
export function hasParentSettings(binding: Binding, parent: Binding): boolean {
  return listDifferingSettings(binding, parent).length === 0;
}

function listDifferingSettings(binding: Binding, parent: Binding): InheritedSetting[] {
  if (binding.spec.placement) return [];
  return INHERITED_SETTINGS.filter(
    (setting) => hasDominantValue(parent, setting) !== hasDominantValue(binding, setting),
  );
}

/** For each binding and setting, the name of the last conflicting parent. It only sets where a search starts. */
const conflictingParentNames = new LRUCache<string, string>({ max: 1000 });

async function hasConflictingParent(
  { kube }: Context,
  binding: Binding,
  parent: Binding,
  setting: InheritedSetting,
): Promise<boolean> {
  const { namespace, uid } = binding.metadata;
  const key = `${uid} ${setting.field}`;
  const names = binding.spec.requiredBy?.map(({ name }) => name) ?? [];
  const startIndex = Math.max(0, names.indexOf(conflictingParentNames.get(key) ?? ""));
  for (const name of [...names.slice(startIndex), ...names.slice(0, startIndex)]) {
    if (name === parent.metadata.name) continue;
    const other = await kube.get(omitSchema(resourceBindings), { namespace, name });
    if (!other || hasDominantValue(other, setting) === hasDominantValue(parent, setting)) continue;
    conflictingParentNames.set(key, name);
    return true;
  }
  return false;
}

/** Other parents are read only where this one differs from the binding, so that sharing a dependency stays cheap. */
export async function inheritParentSettings(context: Context, binding: Binding, parent: Binding): Promise<Binding> {
  let result = binding;
  for (const setting of listDifferingSettings(binding, parent)) {
    const parentHasValue = hasDominantValue(parent, setting);
    const { field, dominantValue, defaultValue } = setting;
    const hasConflict = await hasConflictingParent(context, binding, parent, setting);
    if (hasConflict)
      await context.recordWarning(
        binding,
        "DependencyPolicyConflict",
        `Its parents disagree on ${field}; ${dominantValue} wins`,
      );
    result = setPathValue(result, ["spec", field], parentHasValue || hasConflict ? dominantValue : defaultValue);
  }
  return result;
}
