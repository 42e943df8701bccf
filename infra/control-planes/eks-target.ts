import { parseArgs } from "node:util";
import * as z from "zod";
import { RBAC_GROUP, type Subject } from "../../shared/api/rbac.ts";
import { InputError } from "../../shared/text/input-error.ts";
import type { KubeContext } from "./kubeconfig-files.ts";

export const roleArnSchema = z
  .string()
  .max(600)
  .regex(/^arn:aws[a-z-]*:iam::\d{12}:role\/([\w+=,.@-]+\/)*[\w+=,.@-]{1,64}$/, "expected the ARN of an IAM role");

/** It must be long enough that two operators do not choose the same one. */
export const externalIdSchema = z
  .string()
  .regex(/^[\w+=,.@:/-]{16,1224}$/, "expected 16 or more letters, digits or characters of +=,.@:/_-, such as a UUID");

/** An EKS cluster, and the IAM role to authenticate to it with. */
export const eksTargetSchema = z.strictObject({
  roleArn: roleArnSchema,
  clusterName: z.string().regex(/^[A-Za-z0-9][\w-]{0,99}$/, "expected the name of an EKS cluster"),
});
export type EksTarget = z.infer<typeof eksTargetSchema>;

/** Each component's RoleSessionName, which RBAC sees in the user name. Its service account has the same name. */
export const SESSION_NAMES = { functions: "flotilla", relay: "flotilla-relay" } as const;
export type Component = keyof typeof SESSION_NAMES;

/** The Kubernetes user that an EKS access entry maps a session of `roleArn` to by default. */
export function buildSessionSubject(roleArn: string, component: Component): Subject {
  const [, partition, , , accountId] = roleArn.split(":");
  const name = `arn:${partition}:sts::${accountId}:assumed-role/${roleArn.split("/").at(-1)}/${SESSION_NAMES[component]}`;
  return { apiGroup: RBAC_GROUP, kind: "User", name };
}

/** Parses the arguments of `aws eks get-token` or `aws-iam-authenticator token`. It runs nothing. */
function findClusterName({ user }: KubeContext): unknown {
  const options = { "cluster-name": { type: "string" }, "cluster-id": { type: "string", short: "i" } } as const;
  const { values } = parseArgs({ args: user.exec?.args ?? [], options, strict: false });
  return values["cluster-name"] ?? values["cluster-id"];
}

/** The cluster of `context`, whose user must be as `aws eks update-kubeconfig` or eksctl writes it. */
export function buildEksTarget(context: KubeContext, roleArn: string): EksTarget {
  const { data } = eksTargetSchema.safeParse({ roleArn, clusterName: findClusterName(context) });
  if (data) return data;
  throw new InputError(
    `a role ARN requires an EKS cluster, but the user of ${context.cluster.server} has no exec command with a valid ` +
      "--cluster-name; write the kubeconfig with aws eks update-kubeconfig",
  );
}
