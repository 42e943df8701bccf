import * as z from "zod";
import { outcomeSchemas } from "../../shared/outcomes/index.ts";

const environmentSchema = z.object({
  /** The name of the control plane at `KUBE_SERVER`. Events of other control planes are ignored. */
  CONTROL_PLANE: z.string(),
  /** If its certificate has a private issuer, also set `NODE_EXTRA_CA_CERTS`. */
  KUBE_SERVER: z.url(),
  KUBE_TOKEN: z.string(),
  /** Responds to `?namespace=…&name=…` with `{ "errorRate": 0.002 }`. */
  SIGNAL_URL: z.url(),
  MAX_ERROR_RATE: z.coerce.number().default(0.01),
});

const signalSchema = z.object({ errorRate: z.number() });

const rolloutSchema = z.object({
  metadata: z.object({ resourceVersion: z.string() }),
  status: z
    .object({ phase: z.string(), stage: z.string().optional(), revision: z.object({ number: z.int() }) })
    .optional(),
});

/** A failure is thrown, so that Lambda retries and the stage keeps waiting. */
async function requestJson(url: URL, options?: RequestInit): Promise<unknown> {
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(5000) });
  if (!response.ok) throw new Error(`${options?.method ?? "GET"} ${url.pathname} failed with HTTP ${response.status}`);
  return response.json();
}

/** Approves the waiting stage if the workload's error rate is at most `MAX_ERROR_RATE`, and otherwise aborts. */
export async function handler(event: { "detail-type": string; detail: unknown }): Promise<void> {
  if (event["detail-type"] !== "Rollout Awaiting Approval") return;
  const environment = environmentSchema.parse(process.env);
  const { controlPlane, subject, rollout, revision, stage } = outcomeSchemas["Rollout Awaiting Approval"].parse(
    event.detail,
  );
  if (controlPlane !== environment.CONTROL_PLANE) return;

  const collection = rollout.namespace ? `namespaces/${rollout.namespace}/workloadrollouts` : "clusterworkloadrollouts";
  const rolloutUrl = new URL(`/apis/${rollout.apiVersion}/${collection}/${rollout.name}`, environment.KUBE_SERVER);
  const headers = { authorization: `Bearer ${environment.KUBE_TOKEN}`, "content-type": "application/merge-patch+json" };
  const { metadata, status } = rolloutSchema.parse(await requestJson(rolloutUrl, { headers }));
  // An event may arrive late or twice.
  if (status?.phase !== "AwaitingApproval" || status.stage !== stage || status.revision.number !== revision) return;

  const signalUrl = new URL(environment.SIGNAL_URL);
  signalUrl.searchParams.set("namespace", subject.namespace ?? "");
  signalUrl.searchParams.set("name", subject.name);
  const { errorRate } = signalSchema.parse(await requestJson(signalUrl));

  const spec =
    errorRate <= environment.MAX_ERROR_RATE
      ? { approvedRevisions: { [stage]: revision } }
      : { abortedRevision: revision };
  // With `metadata.resourceVersion`, the write fails if the rollout has changed since it was read.
  await requestJson(rolloutUrl, { method: "PATCH", headers, body: JSON.stringify({ metadata, spec }) });
}
