import type { KubeObject } from "../../../api/meta.ts";
import { isValidName } from "../../../api/names.ts";
import { CLUSTER_CA_CONFIG_MAPS } from "../../matching/internal-objects.ts";
import type { Dependency } from "./dependency.ts";
import { findValues } from "./field-patterns.ts";
import { SECRET_REF_DRIVERS, type Volume, type WorkloadPodSpec } from "./pod-spec.ts";

export const POD_DEPENDENCY_KINDS = ["ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim"];

/**
 * Dependencies on core objects. An invalid name is skipped, since a request for it fails. So is the ServiceAccount
 * `default`, which every namespace has.
 */
export function buildCoreDependencies(kind: string, names: readonly unknown[]): Dependency[] {
  return names
    .filter((name) => typeof name === "string")
    .filter((name) => name && isValidName(name) && (kind !== "ServiceAccount" || name !== "default"))
    .map((name) => ({ apiVersion: "v1", kind, name }));
}

/** A pod's volume that has the name of one of `spec.volumeClaimTemplates` is created by the workload's controller. */
export function omitTemplatePvcs({ spec }: KubeObject, dependencies: Dependency[]): Dependency[] {
  return dependencies.filter(
    ({ kind, name }) =>
      kind !== "PersistentVolumeClaim" || !findValues(spec, ["volumeClaimTemplates.*.metadata.name"]).includes(name),
  );
}

function getVolumeSecretNames(volume: Volume): (string | undefined)[] {
  return [
    volume.secret?.secretName,
    volume.azureFile?.secretName,
    volume.csi?.nodePublishSecretRef?.name,
    ...SECRET_REF_DRIVERS.map((driver) => volume[driver]?.secretRef?.name),
  ];
}

export function listPodDependencies(podSpec: WorkloadPodSpec): Dependency[] {
  const containers = [podSpec.containers, podSpec.initContainers, podSpec.ephemeralContainers].flatMap(
    (list) => list ?? [],
  );
  const env = containers.flatMap((container) => container.env ?? []);
  const envFrom = containers.flatMap((container) => container.envFrom ?? []);
  const volumes = podSpec.volumes ?? [];
  const projectedSources = volumes.flatMap((volume) => volume.projected?.sources ?? []);
  return [
    ...buildCoreDependencies("ConfigMap", [
      ...[...volumes, ...projectedSources].map(({ configMap }) => configMap?.name),
      ...env.map(({ valueFrom }) => valueFrom?.configMapKeyRef?.name),
      ...envFrom.map(({ configMapRef }) => configMapRef?.name),
    ]).filter(({ name = "" }) => !CLUSTER_CA_CONFIG_MAPS.includes(name)),
    ...buildCoreDependencies("Secret", [
      ...volumes.flatMap(getVolumeSecretNames),
      ...projectedSources.map(({ secret }) => secret?.name),
      ...env.map(({ valueFrom }) => valueFrom?.secretKeyRef?.name),
      ...envFrom.map(({ secretRef }) => secretRef?.name),
      ...(podSpec.imagePullSecrets ?? []).map(({ name }) => name),
    ]),
    ...buildCoreDependencies("ServiceAccount", [podSpec.serviceAccountName]),
    ...buildCoreDependencies(
      "PersistentVolumeClaim",
      volumes.map((volume) => volume.persistentVolumeClaim?.claimName),
    ),
  ];
}
