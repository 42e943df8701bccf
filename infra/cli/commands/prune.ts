import { createInterface } from "node:readline";
import type { Command } from "commander";
import { compact } from "es-toolkit";
import { type Binding, bindingTypes, getBindingType } from "../../../shared/api/binding.ts";
import { clusters, isUnavailable } from "../../../shared/api/cluster.ts";
import { describeRef, formatTimestamp } from "../../../shared/api/meta.ts";
import { getWorkCluster } from "../../../shared/api/names.ts";
import { findDeletionMark, isUserRequestedDeletion } from "../../../shared/api/records.ts";
import { defaultSettings } from "../../../shared/api/settings.ts";
import { type Work, works as workType } from "../../../shared/api/work.ts";
import { getTemplateRef } from "../../../shared/domain/bindings/ownership.ts";
import { isRetained } from "../../../shared/domain/bindings/work-state.ts";
import { getDesiredClusters } from "../../../shared/domain/bindings/works.ts";
import { buildWorkload } from "../../../shared/domain/eviction/replacement.ts";
import { createSimulationContext } from "../../../shared/domain/eviction/simulation.ts";
import { evaluateBinding } from "../../../shared/domain/migration/evaluate.ts";
import { buildEntries } from "../../../shared/domain/migration/inventory.ts";
import { addDeletionMarks, removeDeletionMark } from "../../../shared/domain/migration/updates.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import { retryOnConflict } from "../../../shared/kube/retry.ts";
import { salvageObject } from "../../../shared/kube/salvage.ts";
import { deleteWork } from "../../../shared/repositories/delete-work.ts";
import { readInventories } from "../../../shared/repositories/member-inventory.ts";
import { listWorksOfBindings } from "../../../shared/repositories/works.ts";
import { InputError } from "../../../shared/text/input-error.ts";
import { sanitizeText } from "../../../shared/text/sanitize.ts";
import { type ExplainTarget, parseExplainTarget } from "../../../shared/views/explain/target.ts";
import { formatShortList } from "../../../shared/views/names.ts";
import { isUnknownOrigin } from "../../../shared/views/rules/command-rules.ts";
import { listServedObjects } from "../../../shared/views/sources/listing.ts";
import { readBindingRules } from "../../../shared/views/sources/rule-inputs.ts";
import { addConnectionFlags, type ConnectionFlags, connectPlane } from "../flags/connection.ts";
import { printNote, terminalReporter } from "../output/terminal.ts";

interface Options extends ConnectionFlags {
  cluster: string;
  namespace?: string;
  yes?: boolean;
  force?: boolean;
}

interface PruneTarget {
  binding: Binding;
  work: Work;
  works: Work[];
}

async function findBinding(kube: KubeClient, target: ExplainTarget, namespace: string): Promise<Binding> {
  const isTarget = ({ spec }: Binding): boolean => spec.resource.name === target.name && target.isKind(spec.resource);
  for (const type of bindingTypes) {
    const objects = await listServedObjects(kube, type, { namespace }, terminalReporter);
    const binding = objects.map((object) => salvageObject(type, object)).find(isTarget);
    if (binding) return binding;
  }
  throw new InputError(`no binding of ${target.text} exists in the namespace ${namespace}`);
}

/**
 * Throws unless `cluster` has a member object of `listedBinding` that may be pruned. `force` skips the retention and
 * usage checks.
 */
async function readPruneTarget(
  kube: KubeClient,
  listedBinding: Binding,
  { cluster, force }: Options,
): Promise<PruneTarget> {
  const description = describeRef(getTemplateRef(listedBinding));
  const binding = await kube.get(getBindingType(listedBinding.metadata.namespace), listedBinding.metadata);
  if (!binding) throw new Error(`the binding of ${description} has been deleted`);
  const [[works = []], fleet] = await Promise.all([listWorksOfBindings(kube, [binding]), kube.listSalvaged(clusters)]);
  const work = works.find((each) => getWorkCluster(each) === cluster);
  if (!work)
    throw new InputError(
      `${description} is not on ${cluster}; it is on ${formatShortList(works.map(getWorkCluster)) || "no cluster"}`,
    );
  if (getDesiredClusters(binding).has(cluster)) {
    throw new InputError(
      `${cluster} is still a target of ${description}, so it would be created again; change its policy first`,
    );
  }
  const pruneTarget = { binding, work, works };
  if (force || isUserRequestedDeletion(findDeletionMark(binding, work))) return pruneTarget;

  const { interpreter, hasUnreadRules } = await readBindingRules(kube, binding, terminalReporter);
  const simulationContext = createSimulationContext(fleet, defaultSettings, Date.now());
  const inventories = await readInventories(interpreter, kube, [work], simulationContext);
  const workload = buildWorkload(
    interpreter,
    removeDeletionMark(binding, work),
    works,
    (name) => simulationContext.fleet.find(name)?.cluster,
  );
  const decision = evaluateBinding(workload, simulationContext, inventories).find((each) => each.cluster === cluster);
  const [user] = buildEntries(interpreter, work).flatMap((entry) =>
    entry.isWorkload ? [] : (inventories.get(cluster)?.findUser(entry) ?? []),
  );
  const isUsageUnknown = user && isUnknownOrigin(interpreter.getRuleOrigin(user.ref, "InterpretDependency"));
  const [blocker] = compact([
    isUsageUnknown && `may be used by ${describeRef(user.ref)}, whose dependency rule is a webhook or is not readable`,
    decision?.action === "keep" && `is not retained, but kept: ${decision.message}`,
    user && `is used by ${describeRef(user.ref)}`,
    // The functions have labelled the Work with the rules that `decision` lacks.
    hasUnreadRules(binding.spec.resource) &&
      !isRetained(work) &&
      "is not retained, and you may not read its kind's rules",
  ]);
  if (blocker) throw new Error(`${description} on ${cluster} ${blocker}; --force deletes it regardless`);
  return pruneTarget;
}

async function askConfirmation(question: string): Promise<boolean> {
  process.stderr.write(`${sanitizeText(question)} [y/N] `);
  for await (const answer of createInterface({ input: process.stdin })) return /^y(es)?$/i.test(answer.trim());
  process.stderr.write("\n");
  return false;
}

async function pruneObject(args: string[], options: Options): Promise<void> {
  const { kube, namespace: contextNamespace = "default" } = await connectPlane(options);
  const listedBinding = await findBinding(kube, parseExplainTarget(args), options.namespace ?? contextNamespace);
  const subject = `${describeRef(getTemplateRef(listedBinding))} on ${options.cluster}`;
  const confirmed = await readPruneTarget(kube, listedBinding, options);
  const isPreserved = confirmed.binding.spec.preserveResourcesOnDeletion;
  const question = isPreserved ? `Stop managing ${subject}?` : `Delete ${subject}, and any data that it holds?`;
  if (!options.yes && !(await askConfirmation(question)))
    throw new Error("nothing was deleted; --yes skips the question");

  const cluster = await kube.getSalvaged(clusters, { name: options.cluster });
  const markAndDelete = async (): Promise<void> => {
    // The state may have changed during the prompt. The update is conditional on this read's resourceVersion.
    const { binding, work, works } = await readPruneTarget(kube, listedBinding, options);
    const deletionMark = { uid: work.metadata.uid ?? "", at: formatTimestamp(Date.now()), reason: "Pruned" } as const;
    await kube.update(getBindingType(binding.metadata.namespace), addDeletionMarks(binding, works, [deletionMark]));
    // A Work outside the target clusters is not re-rendered, so its `preserveResourcesOnDeletion` may be stale.
    const isStale = work.spec.preserveResourcesOnDeletion && !binding.spec.preserveResourcesOnDeletion;
    const current = isStale ? await kube.patch(workType, work, { spec: { preserveResourcesOnDeletion: false } }) : work;
    await deleteWork({ kube, log: { info: () => {}, warn: printNote } }, current, {
      binding,
      cluster,
      reason: deletionMark.reason,
    });
  };
  await retryOnConflict(markAndDelete, { retries: 5, minTimeout: 50 });
  if (isUnavailable(cluster)) printNote(`${options.cluster} is down, so this takes effect when it returns`);
  console.log(
    sanitizeText(
      `${subject} is ${isPreserved ? "left in place (preserveResourcesOnDeletion), no longer managed" : "being deleted"}`,
    ),
  );
  kube.connection.close();
}

export function defineCommand(command: Command): void {
  addConnectionFlags(command)
    .argument("<object...>", "KIND/NAME, such as pvc/data")
    .requiredOption("--cluster <name>", "the cluster that retains it")
    .option("-n, --namespace <name>", "its namespace (default: the context's)")
    .option("-y, --yes", "do not ask for confirmation")
    .option("--force", "delete it even if it is in use, or has no replacement")
    .action(pruneObject);
}
