import * as z from "zod";

export const DEFAULT_STAGE = "prod";

/** Short enough for the 64 characters of a role's or a rule's name. */
export const stageSchema = z.string().regex(/^[a-z][a-z0-9]{0,15}$/, "expected 1 to 16 lower-case letters or digits");

export const METRIC_NAMESPACE = "Flotilla";

export const getBusName = (stage: string): string => `flotilla-${stage}`;

/** A group's Lambda and queue have this name. */
export const getResourceName = (stage: string, groupName: string): string => `flotilla-${stage}-${groupName}`;

/** It receives the messages that the group could not process, and those that its rules could not enqueue. */
export const getDeadLetterQueueName = (stage: string, groupName: string): string =>
  `${getResourceName(stage, groupName)}-failed`;

/** The name of a control plane's secret is this prefix followed by the plane's name. */
export const getSecretPrefix = (stage: string): string => `flotilla/${stage}/planes/`;

/** The SSM parameter through which `flotilla planes` tells the relay which secrets have changed. */
export const getChangesParameterName = (stage: string): string => `/flotilla/${stage}/changed-planes`;

/** In the deployment bucket. osls empties this prefix when it removes the stack, but never prunes this directory. */
export const getRelayBundleKey = (stage: string, sha256: string): string =>
  `serverless/flotilla/${stage}/relay/${sha256}.mjs`;
