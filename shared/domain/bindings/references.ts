import { attempt, uniq } from "es-toolkit";
import { getGroup, type KubeObject, type LabelSelector, labelSelectorSchema } from "../../api/meta.ts";
import { getPathValue, isRecord, type Path } from "../../json/tree.ts";
import { isBuiltIn } from "../interpreters/built-in-kinds.ts";
import type { Interpreter } from "../interpreters/interpreter.ts";
import { catchRuleError, isCustomOrigin, RuleError } from "../interpreters/operations.ts";
import type { Dependency } from "../interpreters/parts/dependency.ts";

/** `Kind/namespace/name`. The kind is `*` where a custom resource names an object without its kind. */
export type ObjectKey = string;

/** How one manifest relates to the other objects on its cluster. */
export interface ManifestReferences {
  /** The objects that the manifest depends on. */
  dependencyKeys: ObjectKey[];
  /** The objects that the manifest serves, as an Ingress serves a Service. It is in use while any of them is. */
  servedKeys: ObjectKey[];
  /** Selects the pods that it serves, in its own namespace. */
  podSelector?: LabelSelector;
  /** The dependencies that a custom rule selects by `labelSelector`. */
  dependencySelectors?: Dependency[];
}

export const ANY_KIND = "*";
const ANY_WORKLOAD = "*workload";
/** Matches the fields of a custom resource that may contain another object's name. */
const NAME_FIELD = /(name|ref|secret|service|host|configmap|account)s?$/i;
/** A field name is tested once per list item, so only its suffix is searched. */
const MAX_SUFFIX_LENGTH = "configmaps".length;
const MAX_SEARCH_DEPTH = 32;
const MAX_POD_SPEC_DEPTH = 6;
const SERVICE_ACCOUNT_GROUP = "system:serviceaccounts:";

function buildKey(kind: string, namespace: string | undefined, name: string): ObjectKey {
  return `${kind}/${namespace ?? ""}/${name}`;
}

export function getKeyNamespace(key: ObjectKey): string | undefined {
  const [kind, namespace, name] = key.split("/");
  return (kind === "Namespace" ? name : namespace) || undefined;
}

/** The values at a dotted path, through arrays. An override can put a value of any type anywhere. */
function getValues(root: unknown, path: string): unknown[] {
  return path
    .split(".")
    .reduce((values, field) => values.flatMap((value) => getPathValue(value, [field]) ?? []), [root]);
}

function getStrings(root: unknown, path: string): string[] {
  return getValues(root, path).filter((value): value is string => typeof value === "string" && value !== "");
}

function buildKeys(kind: string, namespace: string | undefined, root: unknown, path: string): ObjectKey[] {
  return getStrings(root, path).map((name) => buildKey(kind, namespace, name));
}

/** For references of the form `{namespace, name}`. */
function buildQualifiedKeys(kind: string, root: unknown, path: string): ObjectKey[] {
  return getValues(root, path).flatMap((ref) => buildKeys(kind, getStrings(ref, "namespace")[0], ref, "name"));
}

const buildDefinitionKey = (group: unknown, kind: unknown): ObjectKey => buildKey("Kind", "", `${kind}.${group}`);

const parseSelector = (value: unknown): LabelSelector | undefined => labelSelectorSchema.safeParse(value).data;

type ReferenceRule = (manifest: KubeObject, namespace: string | undefined) => Partial<ManifestReferences>;

function buildBackendRule(path: string): ReferenceRule {
  return (manifest) => {
    const serviceKeys = buildQualifiedKeys("Service", manifest, path);
    return { dependencyKeys: serviceKeys, servedKeys: serviceKeys };
  };
}

const getRoleBindingReferences: ReferenceRule = (manifest, namespace) => {
  const [roleKind = "Role"] = getStrings(manifest, "roleRef.kind");
  const servedKeys = getValues(manifest, "subjects").flatMap((subject) => {
    const [[kind], [name = ""]] = [getStrings(subject, "kind"), getStrings(subject, "name")];
    if (kind === "ServiceAccount") return buildKey(kind, getStrings(subject, "namespace")[0] ?? namespace, name);
    const isAccountGroup = kind === "Group" && name.startsWith(SERVICE_ACCOUNT_GROUP);
    return isAccountGroup ? buildKey("Namespace", "", name.slice(SERVICE_ACCOUNT_GROUP.length)) : [];
  });
  return {
    dependencyKeys: buildKeys(roleKind, roleKind === "Role" ? namespace : "", manifest, "roleRef.name"),
    servedKeys,
  };
};

/** References of built-in kinds, in addition to those of the pod spec and the interpreter's dependencies. */
const REFERENCE_RULES: Record<string, ReferenceRule> = {
  APIService: buildBackendRule("spec.service"),
  ClusterRoleBinding: getRoleBindingReferences,
  Endpoints: ({ metadata }, namespace) => ({ servedKeys: [buildKey("Service", namespace, metadata.name)] }),
  EndpointSlice: ({ metadata }, namespace) => ({
    servedKeys: [buildKey("Service", namespace, metadata.labels?.["kubernetes.io/service-name"] ?? "")],
  }),
  HorizontalPodAutoscaler: (manifest, namespace) => {
    const [kind = ""] = getStrings(manifest, "spec.scaleTargetRef.kind");
    return { servedKeys: buildKeys(kind, namespace, manifest, "spec.scaleTargetRef.name") };
  },
  Ingress: (manifest, namespace) => {
    const serviceKeys = ["spec.defaultBackend", "spec.rules.http.paths.backend"].flatMap((backend) =>
      buildKeys("Service", namespace, manifest, `${backend}.service.name`),
    );
    return {
      dependencyKeys: [...serviceKeys, ...buildKeys("IngressClass", "", manifest, "spec.ingressClassName")],
      servedKeys: serviceKeys,
    };
  },
  MutatingWebhookConfiguration: buildBackendRule("webhooks.clientConfig.service"),
  NetworkPolicy: (manifest) => ({ podSelector: parseSelector(getPathValue(manifest, ["spec", "podSelector"]) ?? {}) }),
  PersistentVolume: (manifest) => ({
    dependencyKeys: [
      ...buildKeys("StorageClass", "", manifest, "spec.storageClassName"),
      ...buildKeys("CSIDriver", "", manifest, "spec.csi.driver"),
      ...["nodeStage", "nodePublish", "controllerPublish"].flatMap((stage) =>
        buildQualifiedKeys("Secret", manifest, `spec.csi.${stage}SecretRef`),
      ),
    ],
    servedKeys: buildQualifiedKeys("PersistentVolumeClaim", manifest, "spec.claimRef"),
  }),
  PersistentVolumeClaim: (manifest) => ({
    dependencyKeys: [
      ...buildKeys("StorageClass", "", manifest, "spec.storageClassName"),
      ...buildKeys("PersistentVolume", "", manifest, "spec.volumeName"),
    ],
  }),
  PodDisruptionBudget: (manifest) => ({ podSelector: parseSelector(getPathValue(manifest, ["spec", "selector"])) }),
  RoleBinding: getRoleBindingReferences,
  Secret: ({ metadata }, namespace) => {
    const accountName = metadata.annotations?.["kubernetes.io/service-account.name"];
    return { servedKeys: accountName ? [buildKey("ServiceAccount", namespace, accountName)] : [] };
  },
  Service: (manifest) => {
    const matchLabels = getPathValue(manifest, ["spec", "selector"]);
    return { podSelector: Object.keys(matchLabels ?? {}).length ? parseSelector({ matchLabels }) : undefined };
  },
  ServiceAccount: (manifest, namespace) => ({
    dependencyKeys: ["secrets", "imagePullSecrets"].flatMap((listField) =>
      buildKeys("Secret", namespace, manifest, `${listField}.name`),
    ),
  }),
  StatefulSet: (manifest, namespace) => ({
    dependencyKeys: [
      ...buildKeys("Service", namespace, manifest, "spec.serviceName"),
      ...buildKeys("StorageClass", "", manifest, "spec.volumeClaimTemplates.spec.storageClassName"),
    ],
  }),
  ValidatingAdmissionPolicyBinding: (manifest) => ({
    dependencyKeys: buildKeys("ValidatingAdmissionPolicy", "", manifest, "spec.policyName"),
  }),
  ValidatingWebhookConfiguration: buildBackendRule("webhooks.clientConfig.service"),
};

function listPodDependencyKeys(podSpec: unknown, namespace: string | undefined): ObjectKey[] {
  return [
    buildKey("ServiceAccount", namespace, getStrings(podSpec, "serviceAccountName")[0] ?? "default"),
    ...buildKeys("Service", namespace, podSpec, "subdomain"),
    ...buildKeys("PriorityClass", "", podSpec, "priorityClassName"),
    ...buildKeys("RuntimeClass", "", podSpec, "runtimeClassName"),
    ...buildKeys("CSIDriver", "", podSpec, "volumes.csi.driver"),
    ...buildKeys("StorageClass", "", podSpec, "volumes.ephemeral.volumeClaimTemplate.spec.storageClassName"),
    ...buildKeys("ResourceClaim", namespace, podSpec, "resourceClaims.resourceClaimName"),
    ...buildKeys("ResourceClaimTemplate", namespace, podSpec, "resourceClaims.resourceClaimTemplateName"),
  ];
}

function* findNames(value: unknown, field: string, depth: number): Generator<string> {
  if (typeof value === "string" && value.length <= 253 && NAME_FIELD.test(field.slice(-MAX_SUFFIX_LENGTH))) yield value;
  if (depth > MAX_SEARCH_DEPTH) return;
  if (Array.isArray(value)) for (const item of value) yield* findNames(item, field, depth + 1);
  else if (isRecord(value)) for (const [key, child] of Object.entries(value)) yield* findNames(child, key, depth + 1);
}

/**
 * A custom resource's schema is unknown, so it depends on every object whose name it contains. It serves only the usual
 * targets: a route's Service, an autoscaler's workload, and the Secret of a certificate or an external secret.
 */
const getCustomReferences: ReferenceRule = ({ apiVersion, kind, metadata, ...content }, namespace) => {
  const names = findNames(content, "", 0).toArray();
  const secretNames = /Secret|Certificate/.test(kind) ? [metadata.name, ...names] : [];
  return {
    dependencyKeys: [
      buildDefinitionKey(getGroup(apiVersion), kind),
      ...names.map((name) => buildKey(ANY_KIND, namespace, name)),
    ],
    servedKeys: [
      ...names.flatMap((name) => ["Service", ANY_WORKLOAD].map((servedKind) => buildKey(servedKind, namespace, name))),
      ...secretNames.map((name) => buildKey("Secret", namespace, name)),
    ],
  };
};

function searchPodSpec(value: unknown, path: Path): Path | undefined {
  if (!isRecord(value) || path.length > MAX_POD_SPEC_DEPTH) return undefined;
  if (path.length > 1 && path.at(-1) === "spec" && Array.isArray(value.containers)) return path;
  return Object.entries(value)
    .values()
    .map(([key, child]) => searchPodSpec(child, [...path, key]))
    .find(Boolean);
}

/** The path of the pod spec, if `manifest` runs pods. A custom resource does if it embeds a pod template. */
export function findPodSpecPath(interpreter: Interpreter, manifest: KubeObject): Path | undefined {
  return (
    interpreter.getPodSpecPath(manifest) ?? (isBuiltIn(manifest) ? undefined : searchPodSpec(manifest.spec, ["spec"]))
  );
}

/** The key that a manifest depends on if it may use any object of `namespace`. */
export function buildWildcardKey(namespace: string | undefined): ObjectKey {
  return buildKey(ANY_KIND, namespace, "*");
}

export function hasCustomDependencyRule(interpreter: Interpreter, manifest: KubeObject): boolean {
  return isCustomOrigin(interpreter.getRuleOrigin(manifest, "InterpretDependency"));
}

function getInterpretedReferences(
  interpreter: Interpreter,
  manifest: KubeObject,
): Pick<ManifestReferences, "dependencyKeys" | "dependencySelectors"> {
  const getDependencies = () => interpreter.getDependencies(manifest);
  const listNamedKeys = (dependencies: Dependency[]): ObjectKey[] =>
    dependencies.flatMap(({ kind, namespace, name }) => (name ? buildKey(kind, namespace, name) : []));
  // A malformed pod spec throws. The member rejects it too, and keeps running the previous one.
  if (!hasCustomDependencyRule(interpreter, manifest))
    return { dependencyKeys: listNamedKeys(attempt(getDependencies)[1] ?? []) };
  const result = catchRuleError(getDependencies);
  if (result instanceof RuleError) return { dependencyKeys: [buildWildcardKey(manifest.metadata.namespace)] };
  // A kind's scope is unknown here, and the interpreter gives a cluster-scoped dependency the manifest's namespace.
  const dependencies = result.flatMap((dependency) => [dependency, { ...dependency, namespace: undefined }]);
  return { dependencyKeys: listNamedKeys(dependencies), dependencySelectors: dependencies.filter(({ name }) => !name) };
}

export function getReferences(interpreter: Interpreter, manifest: KubeObject): ManifestReferences {
  const { namespace } = manifest.metadata;
  const rule = isBuiltIn(manifest) ? REFERENCE_RULES[manifest.kind] : getCustomReferences;
  const { dependencyKeys = [], servedKeys = [], podSelector } = rule?.(manifest, namespace) ?? {};
  const podSpecPath = findPodSpecPath(interpreter, manifest);
  const { dependencyKeys: interpretedKeys, dependencySelectors } = getInterpretedReferences(interpreter, manifest);
  const allDependencyKeys = [
    ...dependencyKeys,
    ...interpretedKeys,
    ...(podSpecPath ? listPodDependencyKeys(getPathValue(manifest, podSpecPath), namespace) : []),
    ...(namespace ? [buildKey("Namespace", "", namespace)] : []),
  ];
  return { dependencyKeys: uniq(allDependencyKeys), servedKeys: uniq(servedKeys), podSelector, dependencySelectors };
}

/** The keys by which other manifests refer to this one. */
export function listObjectKeys(interpreter: Interpreter, manifest: KubeObject): ObjectKey[] {
  const { kind, metadata } = manifest;
  const ownKey = buildKey(kind, metadata.namespace, metadata.name);
  if (findPodSpecPath(interpreter, manifest))
    return [ownKey, buildKey(ANY_WORKLOAD, metadata.namespace, metadata.name)];
  if (kind !== "CustomResourceDefinition") return [ownKey];
  return [
    ownKey,
    buildDefinitionKey(getPathValue(manifest, ["spec", "group"]), getPathValue(manifest, ["spec", "names", "kind"])),
  ];
}

export function getPodLabels(interpreter: Interpreter, manifest: KubeObject): Record<string, string> | undefined {
  const podSpecPath = findPodSpecPath(interpreter, manifest);
  const labels = podSpecPath && getPathValue(manifest, [...podSpecPath.slice(0, -1), "metadata", "labels"]);
  return isRecord(labels) ? (labels as Record<string, string>) : undefined;
}
