import { setTimeout as sleep } from "node:timers/promises";
import { MANAGED_LABEL } from "../../shared/api/keys.ts";
import type { KubeObject } from "../../shared/api/meta.ts";
import { setPathValue } from "../../shared/json/tree.ts";
import type { Connection, Request } from "../../shared/kube/transport/connection.ts";

/** Intercepts a function's requests to an API server, to disable a guard without changing the product. */
export type RequestInterceptor = (functionName: string, request: Request, server: Connection) => Promise<string>;

const createResponseRewriter =
  (targetFunction: string, searchText: string, replacement: string): RequestInterceptor =>
  async (functionName, request, server) => {
    const text = await server.readText(request);
    return functionName === targetFunction ? text.replaceAll(searchText, replacement) : text;
  };

const RECLAIM_POLICY_PATH = ["metadata", "annotations", "flotilla.dev/reclaim-policy"];
const isBindingRequest = ({ path }: Request): boolean => path.includes("resourcebindings");

let updateCount = 0;

export const GUARD_DISABLERS = {
  /** `finish-eviction` reads every replacement as Healthy, from its Work and from its member. */
  async health(functionName, request, server) {
    const text = await server.readText(request);
    if (functionName !== "finish-eviction") return text;
    return text
      .replaceAll('"health":"Unhealthy"', '"health":"Healthy"')
      .replaceAll('"unavailableReplicas"', '"availableReplicas"');
  },
  /** `dispatch-work` reads every suspended Work as resumed. */
  hold: createResponseRewriter("dispatch-work", '"suspendDispatching":true', '"suspendDispatching":false'),
  /** `dispatch-work` reads every unmanaged object as managed. */
  ownership: createResponseRewriter("dispatch-work", '"owner":"someone-else"', `"${MANAGED_LABEL}":"true"`),
  /** Updates of Works and member objects are unconditional. Every second one is delayed, to force reordering. */
  async preconditions(functionName, request, server) {
    const isUpdate = request.method === "PUT" || request.method === "PATCH";
    if (!isUpdate || !["render-work", "dispatch-work"].includes(functionName)) return server.readText(request);
    const body = request.body as KubeObject;
    if (updateCount++ % 2) await sleep(4000);
    const [path] = request.path.split("?");
    const { resourceVersion } = JSON.parse(await server.readText({ method: "GET", path })).metadata;
    return server.readText({ ...request, body: { ...body, metadata: { ...body.metadata, resourceVersion } } });
  },
  /** Every binding is stored with the reclaim policy Delete, which `bind-resource` does not see. */
  async retention(functionName, request, server) {
    if (!isBindingRequest(request)) return server.readText(request);
    // A chained task writes the binding as `bind-resource` saw it, so every function's write is changed.
    const isWrite = request.method === "PUT" || request.method === "POST";
    const body = isWrite ? setPathValue(request.body as KubeObject, RECLAIM_POLICY_PATH, "Delete") : request.body;
    const text = await server.readText({ ...request, body });
    if (functionName !== "bind-resource") return text;
    return JSON.stringify(setPathValue(JSON.parse(text), RECLAIM_POLICY_PATH, undefined));
  },
  /** The list of an object's consumers on a cluster returns no Work. */
  async usage(_functionName, request, server) {
    const text = await server.readText(request);
    const isUsageList = request.method === "GET" && request.path.includes("usage-scope");
    return isUsageList ? JSON.stringify({ ...JSON.parse(text), items: [] }) : text;
  },
  /** `dispatch-work` reads every binding as terminating, so a manually deleted Work counts as the user's request. */
  async takeover(functionName, request, server) {
    const text = await server.readText(request);
    if (functionName !== "dispatch-work" || !isBindingRequest(request)) return text;
    return JSON.stringify(setPathValue(JSON.parse(text), ["metadata", "deletionTimestamp"], "2020-01-01T00:00:00Z"));
  },
} satisfies Record<string, RequestInterceptor>;

export type Guard = keyof typeof GUARD_DISABLERS;
