import * as z from "zod";
import { parseDuration } from "../text/duration.ts";
import { DEFAULT_SCHEDULER } from "./keys.ts";
import { checkPlugins } from "./scheduler-plugins.ts";
import { getSkippedApisError } from "./skipped-apis.ts";

const durationMsSchema = z.string().transform((text, context) => {
  const durationMs = parseDuration(text);
  if (durationMs === undefined) context.addIssue("expected a duration such as 30s or 1m30s");
  return durationMs ?? z.NEVER;
});
export const periodMsSchema = durationMsSchema.refine((durationMs) => durationMs >= 100, "expected 100ms or more");
const booleanSchema = z.union([z.boolean(), z.stringbool()], "expected true or false");
const numberSchema = z.union([z.number(), z.string().regex(/\S/).pipe(z.coerce.number())], "expected a number");
const listSchema = z.union([z.array(z.string()), z.string().transform((text) => text.split(",").filter(Boolean))]);

function createCheck<T>(getValidationError: (value: T) => string | undefined): z.core.CheckFn<T> {
  return ({ value, issues }) => {
    const message = getValidationError(value);
    if (message) issues.push({ code: "custom", message, input: value });
  };
}

const anchoredPatternsSchema = listSchema.transform((patterns, context) => {
  try {
    return patterns.map((pattern) => new RegExp(`^(?:${pattern})$`));
  } catch (error) {
    context.addIssue((error as Error).message);
    return z.NEVER;
  }
});

/** The shortest default interval between two status collections, as a multiple of `clusterStatusUpdateFrequency`. */
export const PROBES_PER_COLLECTION = 5;

/**
 * One control plane's settings, for flags, the config file and Lambda. A flag is its key in kebab case.
 * Durations are written as `1m30s` and read as milliseconds.
 */
export const settingSchemas = {
  schedulerName: z.string().min(1).prefault(DEFAULT_SCHEDULER).describe("schedule the bindings that name this"),
  plugins: listSchema
    .check(createCheck(checkPlugins))
    .prefault("*")
    .describe("scheduler plugins: * for all, Name to add one, -Name to drop one"),
  enableEmptyWorkloadPropagation: booleanSchema.prefault(false).describe("keep selected clusters that get no replicas"),
  enableNoExecuteTaintEviction: booleanSchema.prefault(true).describe("evict from clusters with a NoExecute taint"),
  noExecuteTaintEvictionPurgeMode: z
    .enum(["Gracefully", "Directly"])
    .prefault("Gracefully")
    .describe("the purge mode where a policy names none"),
  resourceEvictionRate: numberSchema.pipe(z.number().min(0)).prefault(5).describe("evictions a second; 0 pauses"),
  unhealthyClusterThreshold: numberSchema
    .pipe(z.number().gt(0).max(1))
    .prefault(0.55)
    .describe("the fraction of unavailable clusters at which eviction slows tenfold"),
  gracefulEvictionTimeout: durationMsSchema.prefault("10m").describe("how long an unhealthy old member object is kept"),
  workloadUnhealthyThreshold: durationMsSchema
    .prefault("5m")
    .describe("how long a workload is unhealthy before it is announced"),
  clusterStatusUpdateFrequency: periodMsSchema.prefault("10s").describe("the longest time between probes of a member"),
  clusterStatusCollectionPeriod: periodMsSchema
    .prefault("50s")
    .describe("the longest time between collections of a member's APIs and capacity"),
  clusterFailureThreshold: durationMsSchema.prefault("30s").describe("how long probes fail before Ready is False"),
  clusterSuccessThreshold: durationMsSchema
    .prefault("30s")
    .describe("how long probes succeed before Ready is True again"),
  clusterMonitorGracePeriod: durationMsSchema
    .prefault("40s")
    .describe("how long a Pull member may go without reporting"),
  clusterStartupGracePeriod: durationMsSchema.prefault("1m").describe("how long a new Pull member has to first report"),
  skippedPropagatingNamespaces: anchoredPatternsSchema
    .prefault("kube-.*")
    .describe("namespaces never propagated (regexps)"),
  skippedPropagatingApis: z
    .string()
    .check(createCheck(getSkippedApisError))
    .prefault("")
    .describe("APIs never propagated: group[/version[/Kind,Kind]];..."),
  etcdNodeSelectorLabels: z.string().prefault("").describe("the selector of an EtcdPlacement that has none"),
  hostNamespace: z.string().prefault("").describe("the namespace of its EtcdPlacements on the host; empty for all"),
  resyncPeriod: periodMsSchema.prefault("1h").describe("how often the relay publishes every object again"),
};

/** Parsing loses the difference between an explicit `clusterStatusUpdateFrequency` and its default. */
function addCollectionPeriod(input: unknown): unknown {
  const periodMs = periodMsSchema.safeParse(Object(input).clusterStatusUpdateFrequency).data;
  return periodMs
    ? { clusterStatusCollectionPeriod: `${PROBES_PER_COLLECTION * periodMs}ms`, ...Object(input) }
    : input;
}

export const settingsSchema = z.preprocess(addCollectionPeriod, z.strictObject(settingSchemas));

export const awsSettingSchemas = {
  ...settingSchemas,
  resyncPeriod: periodMsSchema.prefault("12h").describe(settingSchemas.resyncPeriod.description ?? ""),
  clusterStatusCollectionPeriod: periodMsSchema
    .prefault("1h")
    .describe(settingSchemas.clusterStatusCollectionPeriod.description ?? ""),
};

/** For the settings in a control plane's secret. On AWS each resync and each collection is billed. */
export const awsSettingsSchema = z.preprocess(addCollectionPeriod, z.strictObject(awsSettingSchemas));

export type Settings = z.output<typeof settingsSchema>;

export const defaultSettings: Settings = settingsSchema.parse({});
