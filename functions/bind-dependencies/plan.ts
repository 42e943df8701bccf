import { compact, unionBy, uniqBy } from "es-toolkit";
import pLimit from "p-limit";
import type { Binding, TargetCluster } from "../../shared/api/binding.ts";
import type { Task } from "../../shared/api/messages/task.ts";
import type { KubeObject } from "../../shared/api/meta.ts";
import { hasOtherOwner } from "../../shared/domain/bindings/ownership.ts";
import { isBuiltIn } from "../../shared/domain/interpreters/built-in-kinds.ts";
import { catchRuleError } from "../../shared/domain/interpreters/operations.ts";
import type { Dependency } from "../../shared/domain/interpreters/parts/dependency.ts";
import { getDependencyKey } from "../../shared/domain/interpreters/parts/dependency.ts";
import { hasObservedRevision } from "../../shared/domain/propagation/template-revision.ts";
import { listFallbackDigests } from "../../shared/domain/rollouts/dependencies.ts";
import { resolveServedType } from "../../shared/kube/discovery/served-type.ts";
import { readCachedRevision } from "../../shared/repositories/revisions.ts";
import { readRolloutStatus } from "../../shared/repositories/rollouts.ts";
import { listBindingWorks } from "../../shared/repositories/works.ts";
import type { Context } from "../../shared/runtime/function.ts";
import { getRequiredClusters } from "./attachment.ts";
import { listDependencyTargets } from "./dependency-targets.ts";
import { getRecordedDependencies } from "./record.ts";
import { resolveDependency } from "./resolve.ts";

const CONCURRENCY = 8;

export interface AttachmentPlan {
  dependencies: Dependency[];
  isAwaiting: boolean;
  /** The bindings whose `spec.requiredBy` must list the parent, by name. */
  desiredAttachments: ReadonlyMap<string, { binding: Binding; clusters: TargetCluster[] }>;
}

export const EMPTY_PLAN: AttachmentPlan = { dependencies: [], isAwaiting: false, desiredAttachments: new Map() };

/** The templates of the earlier revisions that a staged `parent` may still send to a cluster. */
async function readFallbackTemplates({ kube }: Context, parent: Binding): Promise<KubeObject[]> {
  const status = await readRolloutStatus(kube, parent);
  const digests = status ? listFallbackDigests(status) : [];
  const revisions = await Promise.all(digests.map((digest) => readCachedRevision(kube, parent, digest)));
  return compact(revisions).map(({ template }) => template);
}

/** The dependencies of the template and its fallback revisions or, if they are unknown, those recorded on `parent`. */
async function readCurrentDependencies(context: Context, parent: Binding): Promise<Dependency[]> {
  const { interpreter, kube } = context;
  const { resource } = parent.spec;
  const hasRule = isBuiltIn(resource) || interpreter.getRuleOrigin(resource, "InterpretDependency");
  const type = hasRule ? await resolveServedType(kube, resource) : undefined;
  const template = type && (await kube.get(type, resource, { cache: "ordered" }));
  const isKnown = template && !hasOtherOwner(parent, template) && hasObservedRevision(parent, template);
  if (!isKnown) return getRecordedDependencies(parent);
  const templates = [template, ...(await readFallbackTemplates(context, parent))];
  const dependencies = catchRuleError(() => interpreter.getDependencies(...templates));
  return Array.isArray(dependencies) ? uniqBy(dependencies, getDependencyKey) : getRecordedDependencies(parent);
}

function isClusterRemoved({ desiredAttachments }: AttachmentPlan, parent: Binding, binding: Binding): boolean {
  const desiredClusters = new Set(desiredAttachments.get(binding.metadata.name)?.clusters.map(({ name }) => name));
  return getRequiredClusters(binding, parent.metadata).some(({ name }) => !desiredClusters.has(name));
}

/** Determines the bindings that `parent` must be attached to. It writes nothing. */
export async function readAttachmentPlan(
  context: Context,
  task: Task,
  parent: Binding,
  attachedBindings: readonly Binding[],
): Promise<AttachmentPlan> {
  const current = await readCurrentDependencies(context, parent);
  const recorded = getRecordedDependencies(parent);
  if (!current.length && !recorded.length) return EMPTY_PLAN;
  const byName = new Map(attachedBindings.map((binding) => [binding.metadata.name, binding]));
  const limit = pLimit(CONCURRENCY);

  const readPlan = async (consistentRead: boolean): Promise<AttachmentPlan> => {
    const targets = listDependencyTargets(
      context.interpreter,
      parent,
      current,
      await listBindingWorks(context, task, parent, { consistentRead }),
    );
    const resolved = await Promise.all(
      targets.map(({ dependency, clusters }) =>
        limit(async () => ({ clusters, ...(await resolveDependency(context, parent, byName, dependency)) })),
      ),
    );
    const desiredAttachments = new Map<string, { binding: Binding; clusters: TargetCluster[] }>();
    for (const { bindings, clusters } of resolved) {
      for (const binding of bindings) {
        const previousClusters = desiredAttachments.get(binding.metadata.name)?.clusters ?? [];
        desiredAttachments.set(binding.metadata.name, {
          binding,
          clusters: unionBy(previousClusters, clusters, ({ name }) => name),
        });
      }
    }
    return {
      dependencies: targets.map(({ dependency }) => dependency),
      isAwaiting: resolved.some(({ isAwaited }) => isAwaited),
      desiredAttachments,
    };
  };

  const plan = await readPlan(false);
  return attachedBindings.some((binding) => isClusterRemoved(plan, parent, binding)) ? readPlan(true) : plan;
}
