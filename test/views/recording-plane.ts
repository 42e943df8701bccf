import { defaultSettings } from "../../shared/api/settings.ts";
import { MemoryServer } from "../functions/support/memory-server.ts";
import { planeTypes } from "../functions/support/served-types.ts";

export const silentReporter = { note() {}, progress() {} };

/** An in-memory control plane that stores `objects`, and records each request's URL and response. */
export function createRecordingPlane(objects: readonly object[]) {
  const server = new MemoryServer("plane", planeTypes, Date.now);
  for (const object of objects) server.create(object);
  const { kube } = server;
  const exchanges: { url: URL; response }[] = [];
  const { readText } = kube.connection;
  kube.connection.readText = async (request) => {
    const text = await readText(request);
    const response = JSON.parse(text);
    exchanges.push({ url: new URL(request.path, "memory://plane"), response });
    if (!request.accept?.includes("as=Table")) return text;
    return JSON.stringify({ rows: response.items.map(({ metadata, type }) => ({ cells: [metadata.name, type] })) });
  };
  return { plane: { name: "main", kube, host: kube, settings: defaultSettings }, exchanges };
}
