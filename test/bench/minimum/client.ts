/**
 * The subject `minimum`: a process that makes only the necessary writes, by replaying those of a recorded workload. It
 * decides nothing, and its only reads are watches. Its first IPC message configures it, and each later one makes it
 * write the statuses that delivery does not need. It answers each message when it is done.
 */
import assert from "node:assert";
import { once } from "node:events";
import { omit } from "es-toolkit";
import pLimit from "p-limit";
import { deployments } from "../../../infra/sandbox/readiness.ts";
import { resourceBindings } from "../../../shared/api/binding.ts";
import { kubeEvents } from "../../../shared/api/builtin.ts";
import { clusters } from "../../../shared/api/cluster.ts";
import { omitSchema } from "../../../shared/api/resource-type.ts";
import { works } from "../../../shared/api/work.ts";
import { KubeClient } from "../../../shared/kube/client.ts";
import { buildObjectPath } from "../../../shared/kube/paths.ts";
import { Connection } from "../../../shared/kube/transport/connection.ts";
import { createCloneWriter } from "../sample.ts";
import { watchObjects } from "../watch.ts";

const [{ servers, sample }] = await once(process, "message");
const [plane, primary, backup] = servers.map(({ url, ca, token }) => {
  const credentials = { ca, headers: { authorization: `Bearer ${token}` } };
  return new KubeClient(new Connection({ server: url, credentials: () => credentials, timeoutMs: 60_000 }));
});
/** Twice a connection's limit, so that the control plane stays saturated while other requests go to a member. */
const limitConcurrency = pLimit(64);
/** By name, the clone writer and the last written version of each object. */
const workloads = new Map();
const runForEachWorkload = (operation) => limitConcurrency.map([...workloads.values()], operation);

function findVersion(versions, isMatch: (version) => unknown) {
  const version = versions.find(isMatch);
  assert(version, `no recorded version satisfies ${isMatch}`);
  return version;
}

const findBinding = (isMatch) => findVersion(sample.bindings, isMatch);
const findHealthyWork = (versions) =>
  findVersion(versions, ({ status }) => status?.manifestStatuses?.[0].health === "Healthy");
const hasTarget = ({ spec }, cluster: string) => spec.clusters?.some(({ name }) => name === cluster);
const isEvicting = ({ spec }) => spec.gracefulEvictionTasks?.length;

async function updateBinding(workload, isMatch): Promise<void> {
  workload.binding = await workload.writer.updateObject(
    plane,
    resourceBindings,
    workload.binding,
    findBinding(isMatch),
  );
}

async function propagateWorkload(template): Promise<void> {
  const { name } = template.metadata;
  const writer = createCloneWriter(sample, name);
  const workload = { name, writer };
  workloads.set(name, workload);
  const claimedTemplate = findVersion(sample.templates, ({ metadata }) => metadata.labels);
  await writer.updateObject(plane, deployments, template, claimedTemplate);
  workload.binding = await writer.createObject(plane, resourceBindings, sample.bindings[0]);
  await updateBinding(workload, (binding) => hasTarget(binding, "member1"));
  workload.work = await writer.createObject(plane, works, sample.works[0][0]);
  workload.memberObject = await writer.createObject(primary, deployments, sample.memberObjects[0][0]);
}

async function writeStatuses(workload): Promise<void> {
  const { writer, binding, work } = workload;
  const reportedBinding = findBinding(({ status }) => status?.aggregatedStatus?.[0].health === "Healthy");
  workload.binding = await writer.updateStatus(plane, resourceBindings, binding, reportedBinding);
  workload.work = await writer.updateStatus(plane, works, work, findHealthyWork(sample.works[0]));
}

async function deliverEdit(template): Promise<void> {
  const workload = workloads.get(template.metadata.name);
  const { binding, work, memberObject } = workload;
  const [manifest] = work.spec.workload.manifests;
  binding.spec.resource.resourceVersion = template.metadata.resourceVersion;
  manifest.spec.template = template.spec.template;
  workload.binding = await plane.update(omitSchema(resourceBindings), binding);
  workload.work = await plane.update(omitSchema(works), work);
  // The member's status writes have changed the resourceVersion, so the UID is the only precondition.
  await primary.apply(omitSchema(deployments), manifest, {
    metadata: omit(memberObject.metadata, ["resourceVersion"]),
  });
}

async function replaceWorkload(workload): Promise<void> {
  await updateBinding(workload, isEvicting);
  await updateBinding(workload, (binding) => hasTarget(binding, "member2"));
  workload.newWork = await workload.writer.createObject(plane, works, sample.works[1][0]);
  await workload.writer.createObject(backup, deployments, sample.memberObjects[1][0]);
}

/** A deletion requires a scheduled binding, a Healthy replacement, a deletion mark and an Event. */
async function purgeWorkload(workload, backupWatch): Promise<void> {
  const { name, writer, work, newWork, memberObject } = workload;
  const scheduledBinding = findBinding(({ status }) => status?.schedulerObservingAffinityName === "member2");
  workload.binding = await writer.updateStatus(plane, resourceBindings, workload.binding, scheduledBinding);
  await backupWatch.waitForAll([name], (object) => object?.status.readyReplicas);
  await writer.updateStatus(plane, works, newWork, findHealthyWork(sample.works[1]));
  await updateBinding(workload, (binding) => hasTarget(binding, "member2") && !isEvicting(binding));
  const path = buildObjectPath(works, work.metadata);
  const terminatingWork = await plane.request({ method: "DELETE", path });
  await plane.create(kubeEvents, writer.cloneVersion(sample.deletionEvent, { name: `flotilla.${name}` }));
  await primary.delete(deployments, memberObject);
  terminatingWork.metadata.finalizers = [];
  await plane.update(omitSchema(works), terminatingWork);
}

const { signal } = new AbortController();
const getImage = (deployment): string => deployment.spec.template.spec.containers[0].image;
const images = new Map<string, string>();
const templateWatch = await watchObjects({ kube: plane }, deployments, signal);
const existingNames = new Set(templateWatch.objects.keys());
templateWatch.changes.on("change", (name, template) => {
  if (existingNames.has(name) || images.get(name) === getImage(template)) return;
  void limitConcurrency(images.has(name) ? deliverEdit : propagateWorkload, template);
  images.set(name, getImage(template));
});
process.on("message", () => runForEachWorkload(writeStatuses).then(() => process.send("done")));

const clusterWatch = await watchObjects({ kube: plane }, clusters, signal);
const backupWatch = await watchObjects({ kube: backup }, deployments, signal);
clusterWatch.changes.on("change", async (_name, cluster) => {
  if (!cluster.spec.taints?.length) return;
  // Like Flotilla, it makes every replacement before any deletion.
  await runForEachWorkload(replaceWorkload);
  await runForEachWorkload((workload) => purgeWorkload(workload, backupWatch));
});
process.send("ready");
