import { range, uniq } from "es-toolkit";
import { expect, it } from "vitest";
import { POLICY_ID_LABEL } from "../../shared/api/keys.ts";
import { getRef } from "../../shared/api/meta.ts";
import { setClaim } from "../../shared/domain/propagation/claim-metadata.ts";
import { readReport } from "../../shared/views/status/read-report.ts";
import { buildBinding, buildCluster, buildDeployment, buildObject, buildPolicy } from "../support/objects.ts";
import { createRecordingPlane, silentReporter } from "./recording-plane.ts";

const labels = { [POLICY_ID_LABEL]: "p1" };
const policy = buildPolicy("all", { metadata: { labels } });

const buildHelmMetadata = (name: string, namespace: string) => ({
  name,
  namespace,
  labels: { "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": name },
  annotations: { "meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace },
});
const buildSecret = (name: string, namespace: string) =>
  buildObject("v1", "Secret", buildHelmMetadata(name, namespace), { type: "Opaque" });

/** A claimed Deployment, and an unclaimed Secret that is propagated as its dependency. */
function buildRelease(name: string, namespace = "default") {
  const secret = buildSecret(name, namespace);
  return [
    setClaim(buildDeployment(name, { metadata: buildHelmMetadata(name, namespace) }), policy),
    buildBinding(name, { metadata: { labels, namespace } }),
    secret,
    buildBinding(name, {
      metadata: { name: `${name}-secret`, namespace },
      spec: { resource: getRef(secret), placement: undefined, requiredBy: [{ namespace, name: `${name}-deployment` }] },
    }),
  ];
}

async function readStatus(releaseCount: number, otherObjects: object[] = [], namespace?: string) {
  const releases = range(releaseCount).flatMap((index) => buildRelease(`app-${index}`));
  const { plane, exchanges } = createRecordingPlane([buildCluster("a"), policy, ...releases, ...otherObjects]);
  return { report: await readReport(plane, namespace, silentReporter), exchanges };
}

it.each([undefined, "default"])(
  "makes as many requests for 20 releases as for 2, in namespace=%s",
  async (namespace) => {
    const [small, large] = [await readStatus(2, [], namespace), await readStatus(20, [], namespace)];
    expect(large.report.workloads).toHaveLength(20);
    expect(large.exchanges).toHaveLength(small.exchanges.length);
  },
);

it.each(["resourcebindings", "deployments"])("reads each of the %s once", async (plural) => {
  const { exchanges } = await readStatus(3);
  const uids = exchanges
    .filter(({ url }) => url.pathname.endsWith(`/${plural}`) && url.searchParams.get("limit") !== "1")
    .flatMap(({ response }) => response.items.map(({ metadata }) => metadata.uid));
  expect(uids.length).toBeGreaterThanOrEqual(3);
  expect(uids).toEqual(uniq(uids));
});

it("queries each release only in the namespace that has an unselected Secret", async () => {
  const secret = buildSecret("web", "shop");
  secret.metadata.name = "password";
  const objects = [...buildRelease("web", "shop"), secret];
  const [small, large] = [await readStatus(2, objects), await readStatus(20, objects)];
  expect(large.report.attention.filter(({ concern }) => concern === "Unselected")).toMatchObject([
    { object: getRef(secret), message: expect.stringContaining("the Helm release shop/web") },
  ]);
  expect(large.exchanges).toHaveLength(small.exchanges.length);
});

it("lists the Works of a waiting binding from the server's watch cache", async () => {
  const status = { conditions: [{ type: "Moving", status: "True", reason: "AwaitingWorkload" }] };
  const { exchanges } = await readStatus(0, [buildBinding("web", { status })]);
  const workLists = exchanges.filter(({ url }) => url.pathname.endsWith("/works"));
  expect(workLists.map(({ url }) => url.searchParams.get("resourceVersionMatch"))).toEqual(["NotOlderThan"]);
});
