import { execFile } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { groupBy } from "es-toolkit";
import { dump } from "js-yaml";
import { findBinaries } from "../../infra/sandbox/binaries/index.ts";
import { Servers } from "../../infra/sandbox/servers.ts";
import { hasStatus } from "../../shared/kube/transport/errors.ts";
import { buildConfigMap, buildDeployment, buildNamespacedObject, buildPolicy } from "../support/index.ts";
import { startDelivery } from "./delivery.ts";
import type { Measurements, Suite } from "./measure.ts";
import { measurePhase, waitUntilIdle } from "./phase.ts";
import { isDeleted, watchObjects } from "./watch.ts";
import { buildNames } from "./workloads.ts";

const VERSION_LABEL = "app.kubernetes.io/version";
const RELEASE_LABELS = { "app.kubernetes.io/instance": "bench" };
const VERSION_TEMPLATE = "{{ .Values.version }}";
const statefulSets = { apiVersion: "apps/v1", kind: "StatefulSet", plural: "statefulsets", namespaced: true };

/** Five objects, which all change with the chart's value `version`. Workloads alternate between two kinds. */
function buildComponent(name: string, index: number) {
  const envFrom = [{ configMapRef: { name } }, { secretRef: { name } }];
  const podSpec = { serviceAccountName: name, containers: [{ name, image: `shop:${VERSION_TEMPLATE}`, envFrom }] };
  const statefulSetFields = index % 2 ? { kind: statefulSets.kind } : {};
  return [
    buildDeployment(name, { ...statefulSetFields, spec: { template: { spec: podSpec } } }),
    buildNamespacedObject("v1", "Service", name, { spec: { selector: { app: name }, ports: [{ port: 80 }] } }),
    buildConfigMap(name, { version: VERSION_TEMPLATE }),
    buildNamespacedObject("v1", "Secret", name, { stringData: { password: VERSION_TEMPLATE } }),
    buildNamespacedObject("v1", "ServiceAccount", name),
  ].map((object) => ({
    ...object,
    metadata: { ...object.metadata, labels: { ...RELEASE_LABELS, [VERSION_LABEL]: VERSION_TEMPLATE } },
  }));
}

function writeChart(directory: string, objects: object[]): void {
  mkdirSync(path.join(directory, "templates"), { recursive: true });
  writeFileSync(path.join(directory, "Chart.yaml"), dump({ apiVersion: "v2", name: "bench", version: "1.0.0" }));
  const manifests = objects.map((object) => dump(object, { noRefs: true })).join("---\n");
  writeFileSync(path.join(directory, "templates", "objects.yaml"), manifests);
}

/** A sandbox member simulates only Deployments, so this reports each generation of a StatefulSet as rolled out. */
async function simulateStatefulSets(member, signal: AbortSignal): Promise<void> {
  const { changes } = await watchObjects(member, statefulSets, signal);
  changes.on("change", (name, object) => {
    if (!object || object.status.observedGeneration === object.metadata.generation) return;
    const [{ generation }, { replicas }] = [object.metadata, object.spec];
    const status = {
      observedGeneration: generation,
      replicas,
      readyReplicas: replicas,
      availableReplicas: replicas,
      currentReplicas: replicas,
      updatedReplicas: replicas,
      currentRevision: `${name}-${generation}`,
      updateRevision: `${name}-${generation}`,
    };
    // After a 404 or 409, the change that caused it produces another watch event.
    member.kube
      .update(statefulSets, { ...object, status }, "status")
      .catch((error) => hasStatus(error, 404, 409) || Promise.reject(error));
  });
}

/** Karmada relies on kube-controller-manager to delete the binding of a deleted template. */
async function startGarbageCollector(plane): Promise<Servers> {
  const servers = new Servers(await findBinaries({ withControllerManager: true }));
  await servers.startControllers(plane, ["garbagecollector"], { "kube-api-qps": 100_000, "kube-api-burst": 100_000 });
  return servers;
}

/** A Helm release on two members, with `helm` 4 from PATH. The requests include Helm's own. */
export const release: Suite = {
  defaults: { chartComponents: 8 },
  otherSubjects: ["karmada"],
  async run({ chartComponents: componentCount }, subjectName) {
    const objects = buildNames("shop", componentCount).flatMap(buildComponent);
    const objectsByKind = Object.values(groupBy(objects, ({ kind }) => kind));
    const labelSelector = { matchLabels: RELEASE_LABELS };
    const resourceSelectors = objectsByKind.map(([{ apiVersion, kind }]) => ({ apiVersion, kind, labelSelector }));
    const policies = [buildPolicy("release", { spec: { resourceSelectors } })];
    const { plane, members, servers, subject, signal, stop } = await startDelivery(subjectName, { policies });
    const collector = subjectName === "karmada" ? await startGarbageCollector(plane) : undefined;
    if (collector) await waitUntilIdle(plane, subject.processes);
    const chartDirectory = servers.getFilePath("chart");
    writeChart(chartDirectory, objects);
    const watches = [];
    for (const member of members) {
      await simulateStatefulSets(member, signal);
      for (const objectsOfKind of objectsByKind) {
        const watch = await watchObjects(member, await member.kube.resolve(objectsOfKind[0]), signal);
        watches.push({ watch, names: objectsOfKind.map(({ metadata }) => metadata.name) });
      }
    }

    // Karmada reports no conditions on a Deployment template, so `--wait` would time out.
    const canWait = subjectName === "flotilla";

    async function measureCommand(command: string, args: string[], isComplete): Promise<Measurements> {
      const flags = [
        ...(canWait ? ["--wait"] : []),
        "--timeout=2m",
        `--kubeconfig=${plane.kubeconfig}`,
        "--namespace=default",
      ];
      const env = { ...process.env, HOME: servers.getFilePath("home") };
      const { seconds, requests } = await measurePhase(plane, subject, async () => {
        const [exited, ...arrivalTimes] = await Promise.all([
          promisify(execFile)("helm", [command, "bench", ...args, ...flags], { env }).then(() => performance.now()),
          ...watches.map(({ watch, names }) => watch.waitForAll(names, isComplete)),
        ]);
        return { exited, delivered: Math.max(...arrivalTimes) };
      });
      return {
        [`${command}, on the members, s`]: seconds.delivered,
        ...(canWait && { [`${command}, until Helm exits, s`]: seconds.exited }),
        [`${command}, requests each`]: requests / objects.length,
      };
    }
    const measureRollout = (command: string, version: string) =>
      measureCommand(
        command,
        [chartDirectory, `--set=version=${version}`],
        (object) => object?.metadata.labels[VERSION_LABEL] === version,
      );

    const measurements = {
      ...(await measureRollout("install", "v1")),
      ...(await measureRollout("upgrade", "v2")),
      ...(await measureCommand("uninstall", [], isDeleted)),
    };
    await collector?.stop();
    await stop();
    return measurements;
  },
};
