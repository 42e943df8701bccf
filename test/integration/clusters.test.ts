import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { type AddressInfo, connect } from "node:net";
import { range } from "es-toolkit";
import { afterAll, beforeAll, describe, expect, it, onTestFailed, onTestFinished, vi } from "vitest";
import { finalizeCluster } from "../../functions/manage-cluster/removal.ts";
import { MemberClients } from "../../infra/control-planes/member-clients.ts";
import { leases, namespaces, secrets } from "../../shared/api/builtin.ts";
import { clusters, PROBE_CONDITION } from "../../shared/api/cluster.ts";
import { getCondition } from "../../shared/api/conditions.ts";
import { EXECUTION_FINALIZER, MANAGED_LABEL } from "../../shared/api/keys.ts";
import { clusterOverridePolicies } from "../../shared/api/policies.ts";
import { stableSinceRecord } from "../../shared/api/records.ts";
import { works } from "../../shared/api/work.ts";
import { computeApiEnablements } from "../../shared/domain/clusters/api-enablements.ts";
import { getNamespaceWorkRef } from "../../shared/domain/clusters/namespace-sync.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { discoverApis, readDiscoveryTag } from "../../shared/kube/discovery/discover-apis.ts";
import type { Request } from "../../shared/kube/transport/connection.ts";
import type { Context } from "../../shared/runtime/function.ts";
import {
  assertConsistently,
  buildBinding,
  buildCluster,
  buildDefinition,
  buildNamespace,
  buildWork,
  createObject,
  executeFlotilla,
  type RunningCommand,
  type SandboxFleet,
  spawnFlotilla,
  startFleet,
  updateObject,
  waitForAssertion,
  waitUntil,
} from "../support/index.ts";

let fleet: SandboxFleet;
let runProcess: RunningCommand;

const getPlaneClient = () => fleet.plane.kube;
const getMember = () => fleet.getMember("member1");
const getMemberCertificatePath = (extension: string) =>
  fleet.servers.getFilePath(`member1.certs/apiserver.${extension}`);
const runCommand = (...args: string[]) => executeFlotilla([...args, `--kubeconfig=${fleet.plane.kubeconfig}`]);
const runJoin = (name: string, ...flags: string[]) =>
  runCommand("join", name, `--cluster-kubeconfig=${getMember().kubeconfig}`, ...flags);
const readCluster = (name: string) => getPlaneClient().get(clusters, { name });
const readCondition = async (name: string, type = "Ready") => getCondition(await readCluster(name), type);
const readTaintKeys = async (name: string) => (await readCluster(name))?.spec.taints?.map(({ key }) => key) ?? [];
const readNamespaceWork = (name: string, clusterName: string) =>
  getPlaneClient().get(works, getNamespaceWorkRef(name, clusterName));
const buildSecretName = (name: string) => ({ namespace: "karmada-cluster", name });
const setToken = (name: string, token: string) =>
  updateObject(getPlaneClient(), secrets, buildSecretName(name), (secret) =>
    Object.assign(secret, { stringData: { token } }),
  );
const isUnjoined = async (name: string) =>
  !(await readCluster(name)) && !(await getPlaneClient().get(namespaces, { name: `karmada-es-${name}` }));

function startRun() {
  runProcess = spawnFlotilla(
    [
      "run",
      `--kubeconfig=${fleet.plane.kubeconfig}`,
      "--only=probe-cluster,taint-cluster,manage-cluster,sync-namespace,dispatch-work",
      "--cluster-status-update-frequency=200ms",
      "--cluster-failure-threshold=1s",
      "--cluster-success-threshold=500ms",
      "--cluster-monitor-grace-period=5s",
      "--cluster-startup-grace-period=1s",
    ],
    // The test's proxy reuses the member's certificate.
    { env: { NODE_EXTRA_CA_CERTS: getMemberCertificatePath("crt") } },
  );
}

function defineTest(name: string, runTest: () => Promise<void>) {
  it(name, () => {
    onTestFailed(() => console.log(runProcess.output.slice(-4000)));
    return runTest();
  });
}

beforeAll(async () => {
  fleet = await startFleet({ members: 1, join: false });
  startRun();
});

afterAll(async () => {
  await runProcess?.stop();
  await fleet?.stop();
});

describe("a Push member", () => {
  defineTest("joins with a dedicated token, and has its status collected", async () => {
    const joinResult = await runJoin("east", "--region=eu", "--cluster-zones=a,b");
    expect(joinResult).toMatchObject({ code: 0, stdout: "Cluster east joined\n" });
    await waitUntil(
      async () => (await readCondition("east"))?.status === "True" && !(await readTaintKeys("east")).length,
    );

    const { metadata, spec, status } = (await readCluster("east")) ?? buildCluster("");
    expect(spec).toMatchObject({ syncMode: "Push", region: "eu", zones: ["a", "b"] });
    expect(Date.parse(metadata.annotations?.["flotilla.dev/token-expires"] ?? "")).toBeGreaterThan(Date.now());
    expect(status?.kubernetesVersion).toMatch(/^v1\./);
    expect(status?.nodeSummary).toEqual({ totalNum: 2, readyNum: 2 });
    expect(status?.resourceSummary).toEqual({ allocatable: { cpu: "64", memory: "256Gi", pods: "1k" } });
    const appsEnablement = status?.apiEnablements?.find(({ groupVersion }) => groupVersion === "apps/v1");
    expect(appsEnablement?.resources).toContainEqual({ name: "deployments", kind: "Deployment" });
    expect((await getPlaneClient().get(secrets, buildSecretName("east")))?.data?.token).not.toBe(
      btoa(getMember().token),
    );
  });

  defineTest("joins again without a change, but not under another name", async () => {
    const [repeatedJoin, renamedJoin] = await Promise.all([runJoin("east"), runJoin("west")]);
    expect(repeatedJoin).toMatchObject({ code: 0, stdout: "Cluster east unchanged\n" });
    expect(renamedJoin).toMatchObject({ code: 2, stderr: "flotilla: this member is already joined as east\n" });
  });

  defineTest("lists the same APIs to a client that cannot aggregate discovery", async () => {
    const { kube } = getMember();
    const text = (request: Request) => kube.connection.readText({ ...request, accept: undefined });
    const legacyDiscoveryClient = { connection: { readText: text } } as KubeClient;
    const { enablements, condition } = computeApiEnablements(
      buildCluster("east"),
      await discoverApis(legacyDiscoveryClient),
    );
    expect(condition.status).toBe("True");
    expect(enablements).toEqual((await readCluster("east"))?.status?.apiEnablements);
  });

  defineTest("has a discovery tag that changes with its APIs", async () => {
    const { kube } = getMember();
    const readTag = (knownTag?: string) => readDiscoveryTag(kube, knownTag, AbortSignal.timeout(10_000));
    const initialTag = await readTag();
    expect(initialTag).not.toBe("");
    expect(await readTag(initialTag)).toBe(initialTag);
    await createObject(kube, buildDefinition("Dial"));
    await waitUntil(async () => (await readTag(initialTag)) !== initialTag);
  });

  defineTest("reports the resource requests of new pods", async () => {
    const containers = [{ name: "app", image: "nginx", resources: { requests: { cpu: "1500m" } } }];
    const buildPod = (name: string, nodeName?: string) => ({
      apiVersion: "v1",
      kind: "Pod",
      metadata: { namespace: "default", name },
      spec: { nodeName, containers },
    });
    await Promise.all([
      createObject(getMember().kube, buildPod("bound", "worker-1")),
      createObject(getMember().kube, buildPod("waiting")),
    ]);
    const expectedRequests = { cpu: "1500m", pods: "1" };
    await waitForAssertion(async () =>
      expect((await readCluster("east"))?.status?.resourceSummary).toMatchObject({
        allocated: expectedRequests,
        allocating: expectedRequests,
      }),
    );
  });

  defineTest("gets a Work for each Namespace, with overrides applied, until the Namespace is deleted", async () => {
    const skipMetadata = { metadata: { labels: { "namespace.karmada.io/skip-auto-propagation": "TRUE" } } };
    for (const namespaceObject of [
      buildNamespace("private", skipMetadata),
      buildNamespace("shop"),
      buildNamespace("temporary"),
    ])
      await createObject(getPlaneClient(), namespaceObject);
    await waitUntil(async () => Boolean(await getMember().kube.get(namespaces, { name: "temporary" })));

    const overriders = { labelsOverrider: [{ operator: "add", value: { tier: "gold" } }] };
    await createObject(getPlaneClient(), {
      apiVersion: clusterOverridePolicies.apiVersion,
      kind: clusterOverridePolicies.kind,
      metadata: { name: "gold" },
      spec: { overrideRules: [{ targetCluster: { labelSelector: { matchLabels: { gold: "yes" } } }, overriders }] },
    });
    await updateObject(getPlaneClient(), clusters, { name: "east" }, ({ metadata }) =>
      Object.assign(metadata, { labels: { gold: "yes" } }),
    );
    await waitUntil(
      async () => (await getMember().kube.get(namespaces, { name: "shop" }))?.metadata.labels?.tier === "gold",
    );

    await getPlaneClient().delete(namespaces, buildNamespace("temporary"));
    await waitUntil(async () => !(await readNamespaceWork("temporary", "east")));
    const remainingWorks = await getPlaneClient().list(works);
    expect(remainingWorks.map(({ metadata }) => metadata.name)).toEqual([getNamespaceWorkRef("shop", "east").name]);
  });

  defineTest("causes no write after convergence, even across a restart", async () => {
    const readVersions = async () =>
      [await readCluster("east"), await readNamespaceWork("shop", "east")].map(
        (object) => object?.metadata.resourceVersion,
      );
    await runProcess.stop();
    const versionsBefore = await readVersions();
    startRun();
    await assertConsistently(async () => expect(await readVersions()).toEqual(versionsBefore), { durationMs: 3000 });
  });

  defineTest("is tainted while it is unresponsive, and only the automatic taints are removed on recovery", async () => {
    const buildReadyConditions = (...statusValues: string[]) => [
      { conditionType: "Ready", operator: "In", statusValues },
    ];
    const [policyTaint, manualTaint] = ["example.com/down", "example.com/manual"].map((key) => ({
      key,
      effect: "NoSchedule",
    }));
    await updateObject(getPlaneClient(), clusters, { name: "east" }, ({ spec }) =>
      Object.assign(spec, { apiEndpoint: getMember().link.url, taints: [manualTaint] }),
    );
    await createObject(getPlaneClient(), {
      apiVersion: "policy.karmada.io/v1alpha1",
      kind: "ClusterTaintPolicy",
      metadata: { name: "down" },
      spec: {
        targetClusters: { clusterNames: ["east"] },
        addOnConditions: buildReadyConditions("False"),
        removeOnConditions: buildReadyConditions("True"),
        taints: [policyTaint, manualTaint],
      },
    });

    getMember().link.stall();
    await waitForAssertion(async () =>
      expect(await readTaintKeys("east")).toEqual([manualTaint?.key, "cluster.karmada.io/not-ready", policyTaint?.key]),
    );
    const [readyCondition, probeCondition] = [
      await readCondition("east"),
      await readCondition("east", PROBE_CONDITION),
    ];
    expect([readyCondition?.reason, probeCondition?.status]).toEqual(["ClusterNotReachable", "False"]);
    expect(Date.parse(readyCondition.lastTransitionTime)).toBeGreaterThan(
      Date.parse(probeCondition.lastTransitionTime),
    );
    expect((await readCluster("east"))?.metadata.annotations).not.toHaveProperty([stableSinceRecord.key]);

    getMember().link.restore();
    await waitForAssertion(async () => expect(await readTaintKeys("east")).toEqual([manualTaint?.key]));
    const recoveredCluster = (await readCluster("east")) ?? buildCluster("");
    expect(stableSinceRecord.read(recoveredCluster)?.generation).toBe(recoveredCluster.metadata.generation);
  });

  defineTest("is reached through its proxy, with the proxy's headers", async () => {
    const connectRequests: unknown[] = [];
    const proxy = createServer({
      cert: readFileSync(getMemberCertificatePath("crt")),
      key: readFileSync(getMemberCertificatePath("key")),
    });
    proxy.on("connect", (request, clientSocket) => {
      connectRequests.push([request.url, request.headers["x-tenant"], request.headers.authorization]);
      const upstreamSocket = connect(Number(new URL(getMember().server).port), "127.0.0.1");
      clientSocket.write("HTTP/1.1 200 OK\r\n\r\n");
      clientSocket
        .on("error", () => upstreamSocket.destroy())
        .pipe(upstreamSocket.on("error", () => clientSocket.destroy()))
        .pipe(clientSocket);
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void proxy.close());

    await createObject(
      getPlaneClient(),
      buildCluster("proxied", {
        spec: {
          apiEndpoint: getMember().server,
          secretRef: buildSecretName("east"),
          proxyURL: `https://127.0.0.1:${(proxy.address() as AddressInfo).port}`,
          proxyHeader: { "x-tenant": "blue" },
        },
        status: undefined,
      }),
    );
    await waitUntil(async () => (await readCondition("proxied"))?.status === "True");
    expect(connectRequests[0]).toEqual([new URL(getMember().server).host, "blue", undefined]);
    await getPlaneClient().delete(clusters, buildCluster("proxied"));
    await waitUntil(() => isUnjoined("proxied"));
  });

  defineTest("reports errors in its Secret, and uses a new token without a restart", async () => {
    const spec = { apiEndpoint: getMember().server, secretRef: buildSecretName("typo") };
    await createObject(getPlaneClient(), buildCluster("typo", { spec, status: undefined }));
    await waitForAssertion(async () =>
      expect(await readCondition("typo")).toMatchObject({
        reason: "StatusCollectionFailed",
        message: "failed to create a ClusterClient: the Secret karmada-cluster/typo does not exist",
      }),
    );
    const stringData = { caBundle: getMember().ca, token: "a-wrong-token" };
    await createObject(getPlaneClient(), {
      apiVersion: "v1",
      kind: "Secret",
      metadata: buildSecretName("typo"),
      stringData,
    });
    await waitUntil(async () => (await readCondition("typo"))?.message === "cluster refused the token (401)");
    await setToken("typo", getMember().token);
    await waitUntil(async () => (await readCondition("typo"))?.status === "True");
    expect(runProcess.output).not.toContain("a-wrong-token");
    await getPlaneClient().delete(clusters, buildCluster("typo"));
    await waitUntil(() => isUnjoined("typo"));
  });

  defineTest(
    "has one client for each endpoint, which rejects a host name that resolves to a forbidden address",
    async () => {
      const resolveToLoopback = async () => [{ address: "127.0.0.1", family: 4 }];
      const clients = new MemberClients(getPlaneClient(), { allowLoopback: false, resolve: resolveToLoopback });
      onTestFinished(() => clients.close());
      const endpointUrl = `https://member.invalid:${new URL(getMember().server).port}`;
      const directCluster = buildCluster("x", {
        spec: { apiEndpoint: endpointUrl, secretRef: buildSecretName("east") },
      });
      const proxiedCluster = buildCluster("x", { spec: { ...directCluster.spec, proxyURL: endpointUrl } });

      expect(await clients.resolveClient(directCluster)).toBe(
        await clients.resolveClient({ ...directCluster, status: undefined }),
      );
      expect(await clients.resolveClient(directCluster)).not.toBe(await clients.resolveClient(proxiedCluster));
      for (const targetCluster of [directCluster, proxiedCluster]) {
        const response = (await clients.resolveClient(targetCluster)).request({ method: "GET", path: "/version" });
        await expect(response).rejects.toThrow(
          "member.invalid resolves to 127.0.0.1, and loopback addresses are not allowed",
        );
      }
    },
  );

  defineTest("keeps its member objects when unjoined, and has them deleted when purged", async () => {
    const readShopMetadata = async () => (await getMember().kube.get(namespaces, { name: "shop" }))?.metadata;
    const oldToken = atob((await getPlaneClient().get(secrets, buildSecretName("east")))?.data?.token ?? "");
    const unjoinResult = await runCommand("unjoin", "east", `--cluster-kubeconfig=${getMember().kubeconfig}`);
    expect(unjoinResult).toMatchObject({ code: 0, stdout: "Cluster east unjoined; its workloads keep running\n" });
    expect(await isUnjoined("east")).toBe(true);
    expect(await getPlaneClient().get(secrets, buildSecretName("east"))).toBeUndefined();
    expect((await readShopMetadata())?.deletionTimestamp).toBeUndefined();
    expect((await readShopMetadata())?.labels).not.toHaveProperty([MANAGED_LABEL]);
    const serviceAccounts = await getMember().kube.resolve({ apiVersion: "v1", kind: "ServiceAccount" });
    expect(await getMember().kube.list(serviceAccounts, { namespace: "karmada-cluster" })).toEqual([]);
    expect(runProcess.output).not.toContain(oldToken);

    await createObject(getPlaneClient(), buildNamespace("purged"));
    // Simulates the token controller, which populates this Secret.
    const tokenSecret = {
      apiVersion: "v1",
      kind: "Secret",
      metadata: buildSecretName("karmada-east"),
      stringData: { token: getMember().token },
    };
    await createObject(getMember().kube, tokenSecret);
    expect(await runJoin("east")).toMatchObject({ code: 0, stderr: "" });
    expect((await getPlaneClient().get(secrets, buildSecretName("east")))?.data?.token).toBe(btoa(getMember().token));
    await waitUntil(async () => Boolean(await getMember().kube.get(namespaces, { name: "purged" })));
    expect((await runCommand("unjoin", "east", "--purge", "--wait")).code).toBe(0);
    expect((await getMember().kube.get(namespaces, { name: "purged" }))?.metadata.deletionTimestamp).toBeDefined();
  });
});

describe("a Pull cluster", () => {
  const setRenewTime = (name: string, renewTime: string) =>
    updateObject(getPlaneClient(), leases, buildSecretName(name), (lease) =>
      Object.assign(lease.spec ?? {}, { renewTime }),
    );
  const buildPullCluster = (name: string, changes = {}) =>
    buildCluster(name, { spec: { syncMode: "Pull" }, ...changes });

  defineTest("is Unknown if its agent never reports, and can still be removed", async () => {
    await createObject(getPlaneClient(), buildPullCluster("unreported", { status: undefined }));
    await waitForAssertion(async () =>
      expect(await readTaintKeys("unreported")).toEqual(["cluster.karmada.io/unreachable"]),
    );
    expect(await readCondition("unreported")).toMatchObject({ status: "Unknown", reason: "ClusterStatusNeverUpdated" });
    await waitUntil(async () => Boolean(await readNamespaceWork("shop", "unreported")));
    const buildExecutionConfigMap = (name: string) => ({
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { namespace: "karmada-es-unreported", name },
    });
    const finalizerMetadata = { metadata: { finalizers: [EXECUTION_FINALIZER] } };
    await createObject(getPlaneClient(), buildExecutionConfigMap("leftover"));
    // The Works exceed one list page.
    await Promise.all(
      range(260).map((index) =>
        getPlaneClient().create(
          works,
          buildWork("unreported", buildExecutionConfigMap(`n${index}`), finalizerMetadata),
        ),
      ),
    );
    await getPlaneClient().delete(clusters, buildCluster("unreported"));
    await waitUntil(() => isUnjoined("unreported"));
    for (const type of [works, await getPlaneClient().resolve(buildExecutionConfigMap(""))]) {
      expect(await getPlaneClient().list(type, { namespace: "karmada-es-unreported" })).toEqual([]);
    }
  });

  defineTest(
    "stays Ready while its Lease is renewed with a skewed clock, and its Works are left for its agent to finalize",
    async () => {
      await createObject(getPlaneClient(), {
        apiVersion: leases.apiVersion,
        kind: leases.kind,
        metadata: buildSecretName("edge"),
        spec: { holderIdentity: "agent" },
      });
      await createObject(getPlaneClient(), buildPullCluster("edge"));
      let renewalCount = 0;
      const renewLease = () => setRenewTime("edge", new Date(++renewalCount * 1000).toISOString().replace("Z", "000Z"));
      const assertReadyAfterRenewal = async () => {
        await renewLease();
        expect((await readCondition("edge"))?.status).toBe("True");
      };
      await assertConsistently(assertReadyAfterRenewal, { durationMs: 7000 });

      await createObject(
        getPlaneClient(),
        buildBinding("unrescheduled", { spec: { clusters: [{ name: "edge", replicas: 2 }] } }),
      );
      await getPlaneClient().delete(clusters, buildCluster("edge"));
      await waitUntil(async () => {
        await renewLease();
        return (await readNamespaceWork("shop", "edge"))?.metadata.deletionTimestamp;
      });
      expect(await readNamespaceWork("shop", "edge")).toMatchObject({
        metadata: { finalizers: [EXECUTION_FINALIZER] },
        spec: { preserveResourcesOnDeletion: true },
      });

      await waitUntil(async () => !(await getPlaneClient().get(namespaces, { name: "karmada-es-edge" })));
      expect(await readCondition("edge")).toMatchObject({ status: "Unknown", reason: "ClusterStatusUnknown" });
    },
  );

  defineTest("is removed after a 20 s timeout if a binding is never rescheduled", async () => {
    const finalizeAfter = async (elapsedMs: number) => {
      const terminatingCluster = (await readCluster("edge")) ?? buildCluster("");
      const now = () => Date.parse(terminatingCluster.metadata.deletionTimestamp ?? "") + elapsedMs;
      return finalizeCluster(terminatingCluster, {
        kube: getPlaneClient(),
        now,
        recordWarning,
        log: { info() {} },
      } as unknown as Context);
    };
    const recordWarning = vi.fn();
    await runProcess.stop();
    expect(await finalizeAfter(19_000)).toBe(false);
    expect(await finalizeAfter(20_000)).toBe(true);
    expect(recordWarning).toHaveBeenCalledWith(
      expect.anything(),
      "RemovedWhileBound",
      expect.stringContaining("unrescheduled-deployment"),
    );
    expect(await isUnjoined("edge")).toBe(true);
  });
});
