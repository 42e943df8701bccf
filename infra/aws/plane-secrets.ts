import { GetSecretValueCommand, type SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import * as z from "zod";
import { awsSettingsSchema } from "../../shared/api/settings.ts";
import { computeDigest } from "../../shared/json/digest.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { parseDocuments } from "../../shared/views/manifests/documents.ts";
import type { Component } from "../control-planes/eks-target.ts";
import { EksTokens } from "../control-planes/eks-tokens.ts";
import type { GuardOptions } from "../control-planes/endpoint-guard.ts";
import { type PlaneEntry, parseInput, planeNameSchema, SharedClients } from "../control-planes/plane-source.ts";
import { createTenantClient, parseTenantAccess } from "../control-planes/tenant-kubeconfig.ts";
import { getSecretPrefix } from "./names.ts";

const kubeconfigSchema = z.union([z.string(), z.looseObject({})], "expected a kubeconfig, as text or as an object");

const credentialsSchema = z.strictObject({ kubeconfig: kubeconfigSchema, hostKubeconfig: kubeconfigSchema.optional() });
export type PlaneCredentials = z.infer<typeof credentialsSchema>;

const valueSchema = credentialsSchema.extend({
  settings: z.record(z.string(), z.unknown()).optional(),
  /** Another version of this secret, which the relay may not read. Its credentials replace these in the functions. */
  functionsVersionId: z.string().optional(),
});
export type PlaneSecretValue = z.infer<typeof valueSchema>;

/** A plane's secret, with the credentials of one component. */
export interface PlaneSecret {
  name: string;
  /** Its suffix is random, so it differs for each secret that has had this name. It is the plane's external ID. */
  arn: string;
  /** See `formatSecretVersion`. */
  version: string;
  value: PlaneSecretValue;
}

/** Identifies a secret and one of its versions, without disclosing the account. */
export const formatSecretVersion = (arn: string, versionId: string): string => `${computeDigest(arn)}.${versionId}`;

/** Whether two results of `formatSecretVersion` have the same `arn`. */
export const isSameSecret = (first: string, second: string): boolean =>
  first.split(".", 1)[0] === second.split(".", 1)[0];

const parseText = (text: string, source: string): unknown => parseDocuments(source, text)[0]?.value;

export const parseStoredKubeconfig = (kubeconfig: PlaneCredentials["kubeconfig"], source: string): unknown =>
  typeof kubeconfig === "string" ? parseText(kubeconfig, source) : kubeconfig;

/** A secret in its recovery window counts as deleted. */
const isSecretDeleted = ({ name, message }: Error): boolean =>
  name === "ResourceNotFoundException" || (name === "InvalidRequestException" && /delet/i.test(message));

/** Reads the control planes of one stage for `component`: one Secrets Manager secret each. */
export class PlaneSecrets {
  readonly #client: SecretsManagerClient;
  readonly #prefix: string;
  readonly #guard: GuardOptions;
  readonly #component: Component;
  readonly #clients = new SharedClients();

  constructor(client: SecretsManagerClient, stage: string, guard: GuardOptions, component: Component) {
    this.#client = client;
    this.#prefix = getSecretPrefix(stage);
    this.#guard = guard;
    this.#component = component;
  }

  /** Undefined only if there is no such secret. Returns `previous` if that is still the current version. */
  async readSecret(name: string, previous?: PlaneSecret): Promise<PlaneSecret | undefined> {
    const SecretId = this.#prefix + parseInput(planeNameSchema, name, "the control plane's name");
    const response = await this.#client
      .send(new GetSecretValueCommand({ SecretId }))
      .catch((error) => (isSecretDeleted(error) ? undefined : Promise.reject(error)));
    if (!response) return undefined;
    const { ARN: arn = SecretId, VersionId = "", SecretString, SecretBinary = [] } = response;
    const version = formatSecretVersion(arn, VersionId);
    if (version === previous?.version) return previous;
    const source = `the secret ${SecretId}`;
    const document = parseText(SecretString ?? Buffer.from(SecretBinary).toString(), source);
    const isBareKubeconfig = Object.hasOwn(Object(document), "clusters");
    const value = parseInput(valueSchema, isBareKubeconfig ? { kubeconfig: document } : document, source);
    if (this.#component === "relay" || !value.functionsVersionId) return { name, arn, version, value };
    const credentials = await this.#readCredentials(SecretId, value.functionsVersionId);
    return { name, arn, version, value: { ...value, ...credentials } };
  }

  /** Throws an `InputError` if a kubeconfig or a setting is invalid. It makes no request. */
  createEntry({ name, arn, version, value }: PlaneSecret): PlaneEntry {
    const source = `the secret ${this.#prefix}${name}`;
    const settings = parseInput(awsSettingsSchema, value.settings ?? {}, `${source}: settings`);
    const eksTokens = new EksTokens(arn, this.#component);
    const getClient = (field: string, kubeconfig: PlaneCredentials["kubeconfig"]): KubeClient => {
      const fieldSource = `${source}: ${field}`;
      const access = parseTenantAccess(parseStoredKubeconfig(kubeconfig, fieldSource), fieldSource, this.#guard);
      // A role's session belongs to one plane, so its client is not shared with another.
      const key = computeDigest([access, access.eks && arn]);
      return this.#clients.get(key, () => createTenantClient(access, this.#guard, eksTokens));
    };
    const kube = getClient("kubeconfig", value.kubeconfig);
    const host = value.hostKubeconfig ? getClient("hostKubeconfig", value.hostKubeconfig) : kube;
    return { name, revision: version, secretVersion: version, settings, kube, host, eksTokens };
  }

  async #readCredentials(SecretId: string, VersionId: string): Promise<PlaneCredentials> {
    const source = `the secret ${SecretId}, version ${VersionId}`;
    const { SecretString = "" } = await this.#client.send(new GetSecretValueCommand({ SecretId, VersionId }));
    return parseInput(credentialsSchema, parseText(SecretString, source), source);
  }
}
