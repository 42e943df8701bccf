import { writeFileSync } from "node:fs";
import { createTemporaryDirectory } from "../../../infra/sandbox/processes/child-processes.ts";
import { formatKubeconfig } from "../../../infra/sandbox/servers.ts";
import { startEmulator } from "../../aws/support/emulator.ts";
import { packageStack } from "../../aws/support/packaged-stack.ts";
import { createObject, pollUntil, type RunningCommand, startFleet } from "../../support/index.ts";
import { runInParallel } from "../measure.ts";
import { primaryAndBackupPolicy, waitForReadyMembers } from "../workloads.ts";
import { startTrafficMeter } from "./traffic.ts";
import { createUsageMeter } from "./usage.ts";

export type LambdaFixture = Awaited<ReturnType<typeof startLambdaFixture>>;

/** Serves one control plane with three members through the packaged stack. member1 has `podCount` pods. */
export async function startLambdaFixture({ hopMs, podCount }: { hopMs: number; podCount: number }) {
  const stackDirectory = createTemporaryDirectory("flotilla-bench-stack-");
  const packaging = packageStack(stackDirectory.path);
  const [stack, emulator, fleet] = await Promise.all([
    packaging,
    packaging.then((packagedStack) => startEmulator(packagedStack, { hopMs })),
    startFleet({ members: 3, join: false }),
  ]);
  const { plane, members, servers } = fleet;

  const traffic = { bytesOut: 0, bytesIn: 0 };
  const [planeKubeconfig, ...memberKubeconfigs] = await Promise.all(
    [plane, ...members].map(async (server) => {
      const file = servers.getFilePath(`${server.name}-metered.kubeconfig`);
      writeFileSync(file, formatKubeconfig({ ...server, server: await startTrafficMeter(server.server, traffic) }));
      return file;
    }),
  );
  // Unlike the sandbox's tokens, those that `join` issues have a realistic size, which every request carries.
  await Promise.all(
    members.map(async ({ name }, index) => {
      const flags = [`--kubeconfig=${plane.kubeconfig}`, `--cluster-kubeconfig=${memberKubeconfigs[index]}`];
      await emulator.runOperatorCommand(["join", name, ...flags]);
    }),
  );
  const spec = { nodeName: "worker-1", containers: [{ name: "app", image: "nginx:1.27" }] };
  await runInParallel(podCount, (index) =>
    members[0].kube.request({
      method: "POST",
      path: "/api/v1/namespaces/default/pods",
      body: { metadata: { name: `pod-${index}` }, spec },
    }),
  );

  const relays: RunningCommand[] = [emulator.startRelay()];
  const measureUsage = createUsageMeter(emulator, traffic, () => relays.map(({ output }) => output).join(""));
  const setSettings = (...flags: string[]) => emulator.addPlane("default", planeKubeconfig, flags);
  await measureUsage(async () => {
    await setSettings("--resource-eviction-rate=100000");
    await createObject(plane.kube, primaryAndBackupPolicy);
    await waitForReadyMembers(plane.kube);
  });

  return {
    fleet,
    stack,
    emulator,
    measureUsage,
    setSettings,
    async restartRelay() {
      await relays.at(-1).stop();
      relays.push(emulator.startRelay());
      await pollUntil(() => relays.at(-1).output.includes("serving a control plane"));
    },
    async stop() {
      await relays.at(-1).stop();
      await emulator.stop();
      await fleet.stop();
      stackDirectory.remove();
    },
  };
}
