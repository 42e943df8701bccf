import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { LOOPBACK } from "../../../infra/sandbox/servers.ts";

/** Bytes on the wire between AWS and the API servers. */
export interface Traffic {
  bytesOut: number;
  bytesIn: number;
}

/** IPv4 and TCP headers. Each chunk is assumed to be one segment, which one empty segment acknowledges. */
const HEADER_BYTES = 52;

/** Starts a TCP proxy to a loopback `server` that adds its bytes to `traffic`, and returns its URL. */
export async function startTrafficMeter(server: string, traffic: Traffic): Promise<string> {
  function forwardData(source: Socket, destination: Socket, field: keyof Traffic): void {
    source.on("error", () => {}).on("close", () => destination.destroySoon());
    source.pipe(destination);
    source.on("data", ({ length }) => {
      traffic[field] += length;
      traffic.bytesOut += HEADER_BYTES;
      traffic.bytesIn += HEADER_BYTES;
    });
  }
  const listener = createServer({ noDelay: true }, (clientSocket) => {
    const serverSocket = connect({ host: LOOPBACK, port: Number(new URL(server).port), noDelay: true });
    forwardData(clientSocket, serverSocket, "bytesOut");
    forwardData(serverSocket, clientSocket, "bytesIn");
  });
  await once(listener.listen(0, LOOPBACK).unref(), "listening");
  return `https://${LOOPBACK}:${(listener.address() as AddressInfo).port}`;
}
