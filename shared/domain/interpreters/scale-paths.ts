import type { CustomResourceDefinition } from "../../api/builtin.ts";
import type { Path } from "../../json/tree.ts";
import type { ScalePaths } from "./parts/kind-rules.ts";

/** A CRD's scale paths are in dot notation, such as `.spec.replicas`. */
const parsePath = (path: string): Path => path.split(".").slice(1);

/** The paths of each version that has a scale subresource, by `apiVersion`. */
export function parseScalePaths({ metadata, spec }: CustomResourceDefinition): Map<string, ScalePaths> {
  const group = metadata.name.slice(metadata.name.indexOf(".") + 1);
  const pathsByVersion = new Map<string, ScalePaths>();
  for (const { name, subresources: { scale } = {} } of spec.versions) {
    if (!scale) continue;
    pathsByVersion.set(`${group}/${name}`, {
      specReplicasPath: parsePath(scale.specReplicasPath),
      statusReplicasPath: scale.statusReplicasPath ? parsePath(scale.statusReplicasPath) : undefined,
    });
  }
  return pathsByVersion;
}
