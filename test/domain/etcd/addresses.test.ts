import { describe, expect, it } from "vitest";
import { buildNode, buildPlacement, CONTROL_PLANE, evaluatePlacement, MASTER, notReady } from "./objects.ts";

describe("API server addresses", () => {
  const workers = [1, 2, 3, 4, 5].map((i) => buildNode(`w${i}`, { ip: `192.0.2.1${i}`, ...(i === 1 && notReady) }));
  const masters = [
    buildNode("a", { ...notReady, labels: { [MASTER]: "" }, ip: "192.0.2.1" }),
    buildNode("b", { labels: { [CONTROL_PLANE]: "" }, ip: "2001:db8::2" }),
  ];
  it.each([
    ["the advertise address first", "192.0.2.9", masters, ["192.0.2.9"], "True AdvertiseAddress"],
    ["nothing for leading zeros", "192.0.2.009", masters, [], "False InvalidAdvertiseAddress"],
    [
      "both roles, healthy first",
      undefined,
      [...workers, ...masters],
      ["2001:db8::2", "192.0.2.1"],
      "True ControlPlaneNodes",
    ],
    ["three healthy nodes", undefined, workers, ["192.0.2.12", "192.0.2.13", "192.0.2.14"], "True HealthyNodes"],
    [
      "never a hostname",
      undefined,
      [buildNode("a"), { ...buildNode("b"), status: undefined }],
      [],
      "False NoAddresses",
    ],
  ])("are %s", (_, advertiseAddress, nodes, apiServerAddresses, APIServerAddressable) => {
    expect(evaluatePlacement(buildPlacement({ advertiseAddress }), { nodes })).toMatchObject({
      apiServerAddresses,
      APIServerAddressable,
    });
  });
});
