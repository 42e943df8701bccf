import { CLUSTER_POLICY_ID_LABEL, POLICY_ID_LABEL } from "../../api/keys.ts";
import type { KubeObject } from "../../api/meta.ts";
import { isLabelValue } from "../../domain/matching/labels.ts";

const INSTANCE_LABEL = "app.kubernetes.io/instance";
const FLUX_NAME_LABEL = "kustomize.toolkit.fluxcd.io/name";
const FLUX_NAMESPACE_LABEL = "kustomize.toolkit.fluxcd.io/namespace";
const HELM_NAME_ANNOTATION = "meta.helm.sh/release-name";
const HELM_SELECTOR = "app.kubernetes.io/managed-by=Helm";

export const UNCLAIMED_SELECTOR = `!${POLICY_ID_LABEL},!${CLUSTER_POLICY_ID_LABEL}`;

export interface ReleaseObject {
  object: KubeObject;
  release: string;
}

/** A selector for the values that `object` has for the labels `keys`. */
function buildLabelSelector({ metadata: { labels = {} } }: KubeObject, keys: readonly string[]): string {
  return keys.map((key) => (labels[key] === undefined ? `!${key}` : `${key}=${labels[key]}`)).join(",");
}

/** The labels and annotations with which one tool identifies the objects of a release. */
export interface ReleaseConvention {
  /** Matches every object for which `getRelease` has a result. */
  labelSelector: string;
  /** Matches every object that `labelSelector` does not. */
  negatedSelector: string;
  /** A description of the release, which also identifies it. */
  getRelease(object: KubeObject): string | undefined;
  /** Label selectors for the other objects of the release of `object`, in its namespace. */
  listReleaseSelectors(object: KubeObject): string[];
  /** Set if releases in different namespaces may have the same description. */
  isNamespaced?: boolean;
}

export const RELEASE_CONVENTIONS: readonly ReleaseConvention[] = [
  {
    labelSelector: HELM_SELECTOR,
    negatedSelector: HELM_SELECTOR.replace("=", "!="),
    getRelease({ metadata: { annotations = {} } }) {
      const name = annotations[HELM_NAME_ANNOTATION];
      return name && `the Helm release ${annotations["meta.helm.sh/release-namespace"] ?? ""}/${name}`;
    },
    // Helm itself sets no label that names the release, so the second selector also matches other releases.
    listReleaseSelectors({ metadata }) {
      const name = metadata.annotations?.[HELM_NAME_ANNOTATION] ?? "";
      const requirements = [...(isLabelValue(name) ? [`${INSTANCE_LABEL}=${name}`] : []), `!${INSTANCE_LABEL}`];
      return requirements.map((requirement) => `${HELM_SELECTOR},${requirement}`);
    },
  },
  {
    labelSelector: FLUX_NAME_LABEL,
    negatedSelector: `!${FLUX_NAME_LABEL}`,
    getRelease: ({ metadata: { labels = {} } }) =>
      labels[FLUX_NAME_LABEL] && `the Kustomization ${labels[FLUX_NAMESPACE_LABEL] ?? ""}/${labels[FLUX_NAME_LABEL]}`,
    listReleaseSelectors: (object) => [buildLabelSelector(object, [FLUX_NAME_LABEL, FLUX_NAMESPACE_LABEL])],
  },
  {
    labelSelector: INSTANCE_LABEL,
    negatedSelector: `!${INSTANCE_LABEL}`,
    getRelease: ({ metadata: { labels = {} } }) => labels[INSTANCE_LABEL] && `the release ${labels[INSTANCE_LABEL]}`,
    listReleaseSelectors: (object) => [buildLabelSelector(object, [INSTANCE_LABEL])],
    isNamespaced: true,
  },
];

/** The releases that have an object which a policy selects. */
export class ReleaseIndex {
  readonly #namespacesByRelease = new Map<string, Set<string | undefined>>();

  constructor(selectedObjects: readonly KubeObject[]) {
    for (const object of selectedObjects) {
      for (const { getRelease } of RELEASE_CONVENTIONS) {
        const release = getRelease(object);
        if (!release) continue;
        this.#namespacesByRelease.getOrInsertComputed(release, () => new Set()).add(object.metadata.namespace);
      }
    }
  }

  /** The indexed release that `object` belongs to. */
  findRelease(object: KubeObject): string | undefined {
    const { namespace } = object.metadata;
    for (const { getRelease, isNamespaced } of RELEASE_CONVENTIONS) {
      const release = getRelease(object);
      const namespaces = release ? this.#namespacesByRelease.get(release) : undefined;
      if (namespaces && (!isNamespaced || !namespace || namespaces.has(namespace))) return release;
    }
    return undefined;
  }
}
