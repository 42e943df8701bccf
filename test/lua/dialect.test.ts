import { expect, it, vi } from "vitest";
import { evaluateExpression, runRule } from "./run-rule.ts";

it.each([
  ["tostring(6 / 2) .. tostring(nil) .. 10 / 5", "3nil2"],
  [
    "{ tostring(1e15), tostring(2 / 3), tostring(1e-5), tostring(1 / 0) }",
    ["1000000000000000", "0.6666666666666666", "1e-05", "+Inf"],
  ],
  ["('%d %d %i %d'):format(2 ^ 40, -3.9, 7, '12')", "1099511627776 -3 7 12"],
  ["('%+d|%05d|%-4d|%4d|%.3d|%%'):format(1, -42, 7, 7, 5)", "+1|-0042|7   |   7|005|%"],
  ["('%x %X %#x %o %b %c %x'):format(2 ^ 36, 171, 17, 8, 5, 228, 'hi')", "1000000000 AB 0x11 10 101 ä 6869"],
  [
    "('%f %.0f %.2f %7.1e %g %g'):format(1.5, 2.5, 0.125, 1234, 0.25, 1234567)",
    "1.500000 2 0.12 1.2e+03 0.25 1.234567e+06",
  ],
  ["('%s %v %v %s %.2s %q'):format(true, nil, 0.5, 12, 'abc', 'a\"')", 'true nil 0.5 12 ab "a\\""'],
  ["('%s %d'):format('%1')", "%1 %!d(MISSING)"],
  ["{ ('ab'):rep(2), (('a-b'):gsub('-', '+')) }", ["abab", "a+b"]],
  [
    "os.date('%a %d %b %Y, %I:%M %p %z|%F %X|%j %% %Q', 1e9)",
    "Sun 09 Sep 2001, 01:46 AM +0000|2001-09-09 01:46:40|252 % %Q",
  ],
  ["os.time(os.date('!*t', 1e9))", 1e9],
  ["os.time({ year = '1970', month = '01', day = '02' })", 36 * 3600],
  ["require('string') == string", true],
  [
    "{ type(io), type(debug), type(coroutine), type(package), type(os.execute), type(os.getenv) }",
    Array(6).fill("nil"),
  ],
  [
    "{ kube.resourceAdd('1Gi', nil, '1Gi', '1Mi'), kube.resourceAdd('0', '1024Ki'), kube.resourceAdd('1', '5m', 2) }",
    ["2049Mi", "1Mi", "3005m"],
  ],
  [
    "{ kube.getResourceQuantity('3Ti'), kube.getResourceQuantity('100m'), kube.getResourceQuantity(nil) }",
    [3 * 2 ** 40, 0.1, 0],
  ],
  ["type(kube.accuratePodRequirements({})) .. #kube.getPodDependencies({ spec = {} }, 'shop')", "nil0"],
  ["(pcall(kube.resourceAdd, 'many'))", false],
])("evaluates %s", (expression, expected) => {
  expect(evaluateExpression(expression)).toEqual(expected);
});

it("gives the current time", () => {
  vi.useFakeTimers({ now: Date.parse("2030-01-02T03:04:05.678Z"), toFake: ["Date"] });
  expect(evaluateExpression("{ os.date('!%Y-%m-%dT%H:%M:%SZ'), os.time() }")).toEqual([
    "2030-01-02T03:04:05Z",
    1893553445,
  ]);
});

it("computes a pod template's requirements and distinct dependencies", () => {
  const container = {
    envFrom: [{ secretRef: { name: "login" } }],
    resources: { limits: { cpu: 0.25, memory: "512Mi" } },
  };
  const template = { spec: { nodeSelector: { disk: "ssd" }, containers: [container, container] } };
  expect(evaluateExpression("kube.accuratePodRequirements(object.spec)", template)).toEqual({
    resourceRequest: { cpu: "500m", memory: "1Gi" },
    nodeClaim: { nodeSelector: { disk: "ssd" } },
  });
  expect(evaluateExpression("kube.getPodDependencies(object.spec, nil)", template)).toEqual([
    { apiVersion: "v1", kind: "Secret", namespace: "default", name: "login" },
  ]);
});

it.each([
  ...[
    "loadstring",
    "load",
    "dofile",
    "getmetatable",
    "setmetatable",
    "getfenv",
    "rawset",
    "collectgarbage",
    "string.dump",
  ].map((name) => [`${name}()`, `script:1: ${name.replace("string.", "")} is not available`]),
  ["require('io')", "script:1: module 'io' is not available"],
  ["kube.getResourceQuantity('-1')", "script:1: getResourceQuantity: the quantity is negative"],
  ["kube.resourceAdd({})", "a quantity must be a string or a number"],
  ["kube.accuratePodRequirements(nil)", "the argument must be a pod template"],
  ["os.time({ year = 2000 })", "year, month and day"],
  ["os.date(('%c'):rep(501))", "the format may have at most 1000 characters"],
  ["unpack({}, 0, 2 ^ 31 - 1)", "script:1: the index range of unpack is too large"],
  ["unpack(nil)", "script:1: bad argument #1 to 'unpack'"],
  ["(function(text) return kube.resourceAdd(text, text) end)(('1'):rep(2 ^ 21))", "more than 3 MiB of strings"],
  ["error({})", "the script raised a table value"],
  ["(function() local function recurse() return 1 + recurse() end return recurse() end)()", "stack overflow"],
])("fails on %s", (expression, message) => {
  expect(() => evaluateExpression(expression)).toThrow(message);
});

it("starts each call with the same state, even after an error or a growth of memory", () => {
  const body = `count, math.count, kube.count = (count or 0) + 1, (math.count or 0) + 1, (kube.count or 0) + 1
    return { total = count + math.count + kube.count, random = math.random(), address = tostring({}) }`;
  const expected = runRule("InterpretStatus", body);
  expect(expected.total).toBe(3);
  expect(runRule("InterpretStatus", body)).toEqual(expected);
  expect(() => runRule("InterpretStatus", "count, string.format = 5, nil error('failed')")).toThrow("failed");
  expect(runRule("InterpretStatus", body)).toEqual(expected);
  expect(runRule("InterpretHealth", "count = 'x' for i = 1, 22 do count = count .. count end return true")).toBe(true);
  expect(runRule("InterpretStatus", body)).toEqual(expected);
});
