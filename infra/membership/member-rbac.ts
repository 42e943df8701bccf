import { namespaces, secrets } from "../../shared/api/builtin.ts";
import { CLUSTER_NAMESPACE } from "../../shared/api/keys.ts";
import type { ObjectName } from "../../shared/api/meta.ts";
import { clusterRoleBindings, clusterRoles, RBAC_GROUP, type Subject, serviceAccounts } from "../../shared/api/rbac.ts";
import type { ResourceType } from "../../shared/api/resource-type.ts";
import { isSameJson } from "../../shared/json/digest.ts";
import { getPathValue } from "../../shared/json/tree.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { buildSessionSubject } from "../control-planes/eks-target.ts";
import { createIfAbsent, deleteIfPresent } from "./objects.ts";

// These are karmadactl's names, so that either tool can undo the other's join.
export const getAccountName = (clusterName: string): ObjectName => ({
  namespace: CLUSTER_NAMESPACE,
  name: `karmada-${clusterName}`,
});
const getRoleName = (clusterName: string): ObjectName => ({
  name: `karmada-controller-manager:${getAccountName(clusterName).name}`,
});

/** Of a binding for the functions' IAM role session, and of the relay's read-only role and its binding. */
const getSessionGrantName = (clusterName: string, component: "functions" | "relay"): ObjectName => ({
  name: `flotilla-${component}:${clusterName}`,
});

const buildRules = (verbs: string[]): object[] => [
  { apiGroups: ["*"], resources: ["*"], verbs },
  { nonResourceURLs: ["*"], verbs: ["get"] },
];

const buildRoleRef = ({ name }: ObjectName): object => ({ apiGroup: RBAC_GROUP, kind: clusterRoles.kind, name });

/**
 * Restores `field` to `items` only if it is empty. A list that the member's administrator has narrowed is preserved.
 */
async function restoreEmptiedList(
  member: KubeClient,
  type: ResourceType,
  name: ObjectName,
  field: "rules" | "subjects",
  items: object[],
): Promise<void> {
  const live = await member.get(type, name);
  if (live && getPathValue(live, [field, 0]) === undefined) await member.patch(type, live, { [field]: items });
}

async function ensureRole(member: KubeClient, role: ObjectName, verbs: string[]): Promise<void> {
  const rules = buildRules(verbs);
  await createIfAbsent(member, clusterRoles, role, { rules });
  await restoreEmptiedList(member, clusterRoles, role, "rules", rules);
}

/** Creates the control plane's service account. It has all permissions, because a policy may propagate any kind. */
export async function grantAccess(member: KubeClient, clusterName: string): Promise<void> {
  const [account, role] = [getAccountName(clusterName), getRoleName(clusterName)];
  await createIfAbsent(member, namespaces, { name: CLUSTER_NAMESPACE });
  await createIfAbsent(member, serviceAccounts, account);
  const subjects = [{ kind: serviceAccounts.kind, ...account }];
  await ensureRole(member, role, ["*"]);
  await createIfAbsent(member, clusterRoleBindings, role, { roleRef: buildRoleRef(role), subjects });
  await restoreEmptiedList(member, clusterRoleBindings, role, "subjects", subjects);
}

async function bindSession(member: KubeClient, name: ObjectName, role: ObjectName, subject: Subject): Promise<void> {
  const subjects = [subject];
  await createIfAbsent(member, clusterRoleBindings, name, { roleRef: buildRoleRef(role), subjects });
  const live = await member.get(clusterRoleBindings, name);
  if (live && !isSameJson(live.subjects, subjects)) await member.patch(clusterRoleBindings, live, { subjects });
}

/** Grants all permissions to the functions' session of `roleArn`, and read access to the relay's. */
export async function grantRoleAccess(member: KubeClient, clusterName: string, roleArn: string): Promise<void> {
  const [functionsRole, relayRole] = [getRoleName(clusterName), getSessionGrantName(clusterName, "relay")];
  await ensureRole(member, functionsRole, ["*"]);
  await ensureRole(member, relayRole, ["get", "list", "watch"]);
  const functionsBinding = getSessionGrantName(clusterName, "functions");
  await bindSession(member, functionsBinding, functionsRole, buildSessionSubject(roleArn, "functions"));
  await bindSession(member, relayRole, relayRole, buildSessionSubject(roleArn, "relay"));
}

/** Deleting the service account also invalidates every token that was issued for it. */
export async function revokeTokenAccess(member: KubeClient, clusterName: string): Promise<void> {
  await deleteIfPresent(member, secrets, getAccountName(clusterName));
  await deleteIfPresent(member, serviceAccounts, getAccountName(clusterName));
  await deleteIfPresent(member, clusterRoleBindings, getRoleName(clusterName));
}

export async function revokeRoleAccess(member: KubeClient, clusterName: string): Promise<void> {
  await deleteIfPresent(member, clusterRoleBindings, getSessionGrantName(clusterName, "functions"));
  await deleteIfPresent(member, clusterRoleBindings, getSessionGrantName(clusterName, "relay"));
  await deleteIfPresent(member, clusterRoles, getSessionGrantName(clusterName, "relay"));
}

export async function revokeAccess(member: KubeClient, clusterName: string): Promise<void> {
  await revokeTokenAccess(member, clusterName);
  await revokeRoleAccess(member, clusterName);
  await deleteIfPresent(member, clusterRoles, getRoleName(clusterName));
}
