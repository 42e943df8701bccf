import type { KubeObject, ObjectName } from "../../shared/api/meta.ts";
import type { ResourceType } from "../../shared/api/resource-type.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { hasStatus } from "../../shared/kube/transport/errors.ts";

export async function createIfAbsent(
  kube: KubeClient,
  type: ResourceType,
  metadata: KubeObject["metadata"],
  fields = {},
): Promise<void> {
  try {
    await kube.create(type, { apiVersion: type.apiVersion, kind: type.kind, metadata, ...fields });
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
  }
}

export async function deleteIfPresent(kube: KubeClient, type: ResourceType, name: ObjectName): Promise<void> {
  const object = await kube.get(type, name);
  if (object) await kube.delete(type, object);
}
