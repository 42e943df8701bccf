import { uniqBy } from "es-toolkit";
import { leases } from "../../../shared/api/builtin.ts";
import type { KubeObject } from "../../../shared/api/meta.ts";
import type { Subject } from "../../../shared/api/rbac.ts";
import { isSameJson } from "../../../shared/json/digest.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import { runConcurrently } from "../../../shared/kube/concurrency.ts";
import { retryOnConflict } from "../../../shared/kube/retry.ts";
import { buildSessionSubject, SESSION_NAMES } from "../../control-planes/eks-target.ts";
import { readDocuments } from "../../input/documents.ts";
import { resolvePackageFile } from "../../input/package-files.ts";

type Manifest = KubeObject & { rules?: object[]; subjects?: Subject[]; roleRef?: { kind: string } };

/** Operators edit these roles to list their own kinds, so an existing one is left as it is. */
const EDITABLE_ROLES = ["flotilla-read-templates", "flotilla-claim-templates"];
/** Only a process that runs in a pod on the host elects its leader there. */
const LEADER_ELECTION_ROLE = "flotilla-leader-election";
const CONTROLLER_MANAGER_LEASE = { namespace: "kube-system", name: "kube-controller-manager" };

async function readManifests(...fileNames: string[]): Promise<Manifest[]> {
  const files = fileNames.map((name) => resolvePackageFile(`infra/kubernetes/rbac/${name}.yaml`));
  return (await readDocuments(files)).map(({ value }) => value as Manifest);
}

/** Moves a Role or RoleBinding to `namespace`. If that is empty, it becomes a ClusterRole or ClusterRoleBinding. */
function setScope(manifest: Manifest, namespace: string): Manifest {
  const { kind, metadata, roleRef } = manifest;
  if (!kind.startsWith("Role")) return manifest;
  if (namespace) return { ...manifest, metadata: { ...metadata, namespace } };
  const clusterRoleRef = roleRef && { ...roleRef, kind: "ClusterRole" };
  return { ...manifest, kind: `Cluster${kind}`, metadata: { name: metadata.name }, roleRef: clusterRoleRef };
}

/** For the cluster that holds the EtcdPlacements, in `hostNamespace` or else in every namespace. */
export async function readHostManifests(hostNamespace: string): Promise<Manifest[]> {
  return (await readManifests("host"))
    .filter(({ metadata }) => metadata.name !== LEADER_ELECTION_ROLE)
    .map((manifest) => setScope(manifest, hostNamespace));
}

/** deletion.yaml is included only if no kube-controller-manager completes deletions on `plane`. */
export async function readPlaneManifests(plane: KubeClient): Promise<Manifest[]> {
  const hasControllerManager = Boolean(await plane.get(leases, CONTROLLER_MANAGER_LEASE));
  return readManifests("control-plane", "templates", ...(hasControllerManager ? [] : ["deletion"]));
}

const isSessionSubject = ({ kind, name }: Subject): boolean =>
  kind === "User" && /^arn:.*:assumed-role\/.*\/flotilla(-relay)?$/.test(name);

/** Each service account in `subjects` has the name of the role session that gets the same permissions. */
function addSessionSubjects(subjects: Subject[], roleArn: string | undefined): Subject[] {
  if (!roleArn) return subjects;
  const getComponent = ({ name }: Subject) => (name === SESSION_NAMES.relay ? "relay" : "functions");
  return [...subjects, ...subjects.map((subject) => buildSessionSubject(roleArn, getComponent(subject)))];
}

export interface RbacOptions {
  /** The IAM role whose sessions get the permissions of the service accounts. */
  roleArn?: string;
  /** Whether the sessions of other IAM roles lose their permissions. */
  revokesOtherRoles?: boolean;
}

async function applyManifest(kube: KubeClient, manifest: Manifest, options: RbacOptions): Promise<void> {
  const type = await kube.resolve(manifest);
  const subjects = manifest.subjects && addSessionSubjects(manifest.subjects, options.roleArn);
  const live: Manifest | undefined = await kube.get(type, manifest.metadata);
  if (!live) return void (await kube.create(type, { ...manifest, subjects }));
  const liveSubjects = (live.subjects ?? []).filter(
    (subject) => !(options.revokesOtherRoles && isSessionSubject(subject)),
  );
  const desired = {
    ...live,
    rules: EDITABLE_ROLES.includes(manifest.metadata.name) ? live.rules : manifest.rules,
    subjects:
      subjects && uniqBy([...liveSubjects, ...subjects], ({ kind, namespace, name }) => `${kind} ${namespace} ${name}`),
  };
  if (!isSameJson(live, desired)) await kube.update(type, desired);
}

/** Creates or upgrades `manifests`. A subject that the operator has added to a binding is kept. */
export function applyRbac(kube: KubeClient, manifests: Manifest[], options: RbacOptions = {}): Promise<void> {
  return runConcurrently(manifests, (manifest) =>
    retryOnConflict(() => applyManifest(kube, manifest, options), { retries: 5, minTimeout: 50 }),
  );
}
