import type { ResourceType } from "./resource-type.ts";

export const RBAC_GROUP = "rbac.authorization.k8s.io";

const rbacType = { apiVersion: `${RBAC_GROUP}/v1`, namespaced: false };

export const serviceAccounts: ResourceType = {
  apiVersion: "v1",
  kind: "ServiceAccount",
  plural: "serviceaccounts",
  namespaced: true,
};
export const clusterRoles: ResourceType = { ...rbacType, kind: "ClusterRole", plural: "clusterroles" };
export const clusterRoleBindings: ResourceType = {
  ...rbacType,
  kind: "ClusterRoleBinding",
  plural: "clusterrolebindings",
};

/** An entry of a binding's `subjects`. */
export interface Subject {
  kind: string;
  apiGroup?: string;
  namespace?: string;
  name: string;
}
