import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { range } from "es-toolkit";
import { openLink } from "../../infra/sandbox/link.ts";
import { formatKubeconfig } from "../../infra/sandbox/servers.ts";
import { createKarmada } from "../peer/karmada.ts";
import { createObject, pollUntil, spawnFlotilla, startFleet } from "../support/index.ts";
import { readMemoryMiB, type Suite } from "./measure.ts";

async function measureIdleMiB(processes, idleSeconds: number): Promise<number> {
  await sleep(idleSeconds * 1000);
  const residentMiB = readMemoryMiB(processes, "VmRSS");
  await Promise.all(processes.map((child) => child.stop("SIGKILL")));
  return residentMiB;
}

/** A token that cannot read the namespace `default`, so Flotilla cannot detect that its planes share one API server. */
async function createUnidentifiableToken({ kube }): Promise<string> {
  const metadata = { name: "bench" };
  const apiVersion = "rbac.authorization.k8s.io/v1";
  const rules = [
    { apiGroups: ["*"], resources: ["*"], verbs: ["list", "watch", "create", "update", "patch", "delete"] },
    { apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs: ["get"] },
    { apiGroups: [""], resources: ["namespaces"], resourceNames: ["kube-system"], verbs: ["get"] },
  ];
  const account = { kind: "ServiceAccount", namespace: "default", ...metadata };
  await createObject(kube, { apiVersion: "v1", kind: account.kind, metadata: { namespace: "default", ...metadata } });
  await createObject(kube, { apiVersion, kind: "ClusterRole", metadata, rules });
  const roleRef = { kind: "ClusterRole", ...metadata };
  await createObject(kube, { apiVersion, kind: "ClusterRoleBinding", metadata, roleRef, subjects: [account] });
  const path = "/api/v1/namespaces/default/serviceaccounts/bench/token";
  return (await kube.request({ method: "POST", path, body: { spec: {} } })).status.token;
}

/** One empty API server serves every plane, each at its own address, so that no two share a client or a watch. */
async function measureFlotillaMiB(
  { plane, servers },
  token: string,
  planeCount: number,
  idleSeconds: number,
): Promise<number> {
  const links = await Promise.all(range(planeCount).map(() => openLink(plane.server)));
  const controlPlanes = links.map(({ url }, index) => {
    const kubeconfig = servers.getFilePath(`plane-${index}.kubeconfig`);
    writeFileSync(kubeconfig, formatKubeconfig({ ...plane, server: url, token }));
    return { name: `plane-${index}`, kubeconfig };
  });
  writeFileSync(servers.getFilePath("planes.json"), JSON.stringify({ controlPlanes }));
  const flotillaProcess = spawnFlotilla(["run", `--config=${servers.getFilePath("planes.json")}`]);
  await pollUntil(() => flotillaProcess.output.split('"serving a control plane"').length > planeCount);
  const residentMiB = await measureIdleMiB([flotillaProcess], idleSeconds);
  for (const link of links) link.close();
  return residentMiB;
}

/** The memory per additional control plane. For Karmada that is one more scheduler and controller manager. */
export const idle: Suite = {
  defaults: { planes: 50, rest: 15 },
  otherSubjects: ["karmada"],
  async run({ planes: planeCount, rest: idleSeconds }, subject) {
    const fleet = await startFleet({ members: 0 });
    let firstPlaneMiB: number;
    let additionalPlaneMiB: number;
    if (subject === "karmada") {
      const karmada = await createKarmada(fleet);
      firstPlaneMiB = await measureIdleMiB([karmada.startScheduler(), karmada.startControllerManager()], idleSeconds);
      additionalPlaneMiB = firstPlaneMiB;
    } else {
      const token = await createUnidentifiableToken(fleet.plane);
      firstPlaneMiB = await measureFlotillaMiB(fleet, token, 1, idleSeconds);
      additionalPlaneMiB =
        ((await measureFlotillaMiB(fleet, token, planeCount, idleSeconds)) - firstPlaneMiB) / (planeCount - 1);
    }
    await fleet.stop();
    return { "RSS with one plane, MiB": firstPlaneMiB, "RSS for each additional plane, MiB": additionalPlaneMiB };
  },
};
