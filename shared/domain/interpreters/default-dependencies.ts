import type { Dependency } from "./parts/dependency.ts";
import { POD_DEPENDENCY_KINDS } from "./parts/pod-dependencies.ts";

/** The kinds that a built-in rule selects by labels instead of by name. */
export const LABEL_SELECTED_KINDS = ["EndpointSlice"];

/** The kinds that a built-in rule can return as dependencies. */
export const DEPENDENCY_KINDS = [...POD_DEPENDENCY_KINDS, "Service", ...LABEL_SELECTED_KINDS];

/** Whether the events of templates cover `dependency`. Any other needs a watch of its own. */
export function isDefaultDependency({ kind, name }: Dependency): boolean {
  return (name ? DEPENDENCY_KINDS : LABEL_SELECTED_KINDS).includes(kind);
}
