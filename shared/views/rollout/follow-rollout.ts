import { delay } from "es-toolkit";
import type { KubeClient } from "../../kube/client.ts";
import { ApiError, getErrorMessage, UnreachableError } from "../../kube/transport/errors.ts";
import { isStaged } from "../../repositories/rollouts.ts";
import type { Reporter } from "../reporter.ts";
import { NoRolloutError, type StartedRollout } from "./find-rollout.ts";
import { isOwnedBy, type RolloutReport, readRolloutReport, readStagedWorkload } from "./report.ts";

const POLL_INTERVAL_MS = 1000;
/** The other objects are read when the rollout changes, and otherwise at this interval. */
const REFRESH_INTERVAL_MS = 5000;
/** A rollout appears shortly after its template or policy. After this long, the name is probably wrong. */
const CREATION_TIMEOUT_MS = 30_000;

function isTransientError(error: unknown): boolean {
  return (
    error instanceof UnreachableError || (error instanceof ApiError && (error.status >= 500 || error.status === 429))
  );
}

/** Without a policy, a rollout is deleted as soon as it completes, and its binding is then no longer staged. */
async function readUnstagedReport(kube: KubeClient, rollout: StartedRollout): Promise<RolloutReport> {
  const { binding } = await readStagedWorkload(kube, rollout);
  const { resource: workload, revision } = rollout.status;
  if (isStaged(binding) || !isOwnedBy(rollout, binding))
    throw new NoRolloutError(`the rollout ${rollout.metadata.name} has been deleted`);
  const message = "No rollout policy selects it any more, so every cluster is sent the template";
  return {
    workload,
    isCurrent: true,
    revision: revision.number,
    phase: "Complete",
    message,
    hasFailed: false,
    stages: [],
  };
}

/** Yields a report after each poll, until the present template's revision has completed or failed. */
export async function* followRollout(
  kube: KubeClient,
  readRollout: () => Promise<StartedRollout>,
  { note }: Reporter,
): AsyncGenerator<RolloutReport> {
  let latest: { rollout: StartedRollout; report: RolloutReport; readAt: number } | undefined;
  const pollReport = async (): Promise<RolloutReport> => {
    let rollout: StartedRollout;
    try {
      rollout = await readRollout();
    } catch (error) {
      if (error instanceof NoRolloutError && latest) return readUnstagedReport(kube, latest.rollout);
      throw error;
    }
    const isUnchanged = latest?.rollout.metadata.resourceVersion === rollout.metadata.resourceVersion;
    if (!latest || !isUnchanged || Date.now() - latest.readAt >= REFRESH_INTERVAL_MS)
      latest = { rollout, report: await readRolloutReport(kube, rollout), readAt: Date.now() };
    return latest.report;
  };
  let missingSince: number | undefined;
  let lastErrorMessage: string | undefined;
  for (; ; await delay(POLL_INTERVAL_MS)) {
    try {
      const report = await pollReport();
      [missingSince, lastErrorMessage] = [undefined, undefined];
      yield report;
      if (report.isCurrent && (report.hasFailed || report.phase === "Complete")) return;
    } catch (error) {
      if (error instanceof NoRolloutError) {
        missingSince ??= Date.now();
        if (Date.now() - missingSince >= CREATION_TIMEOUT_MS) throw error;
      } else if (!isTransientError(error) || (!latest && missingSince === undefined)) throw error;
      const errorMessage = getErrorMessage(error);
      if (errorMessage !== lastErrorMessage) note(`retrying: ${errorMessage}`);
      lastErrorMessage = errorMessage;
    }
  }
}
