import { getPathValue, type Path } from "../json/tree.ts";
import { FIELD_MANAGER, WORK_ID_LABEL, WORK_NAME } from "./keys.ts";
import type { KubeObject, ManagedFieldsEntry } from "./meta.ts";

const OWN_MANAGERS = [FIELD_MANAGER, "karmada-controller-manager", "karmada-agent"];
const OWNERSHIP_KEY_PATHS = [
  ["f:metadata", "f:annotations", `f:${WORK_NAME}`],
  ["f:metadata", "f:labels", `f:${WORK_ID_LABEL}`],
];

/**
 * Karmada's manager name is the file name of its binary, so a predecessor is also identified by `OWNERSHIP_KEY_PATHS`.
 * Karmada never applies, so an `Apply` entry with those keys belongs to a client that applied the exported object.
 */
export function isOwnEntry({ manager = "", operation, subresource, fieldsV1 }: ManagedFieldsEntry): boolean {
  const isPredecessor = operation !== "Apply" && OWNERSHIP_KEY_PATHS.some((path) => getPathValue(fieldsV1, path));
  return !subresource && (OWN_MANAGERS.includes(manager) || isPredecessor);
}

/** Whether Flotilla, and no other manager, has set the field at `path` of a member object, or any field in it. */
export function isSoleFieldOwner({ metadata }: KubeObject, path: Path): boolean {
  const fieldPath = path.map((key) => `f:${key}`);
  const owners = metadata.managedFields?.filter(({ fieldsV1 }) => getPathValue(fieldsV1, fieldPath)) ?? [];
  return owners.length > 0 && owners.every(isOwnEntry);
}
