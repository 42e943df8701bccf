import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { formatBytes, LARGE_RESPONSE_BYTES, ResponseTooLargeError } from "../limits/limits.ts";
import { getRequestScope } from "../limits/request-scope.ts";

/** Minimum size charged for a chunk, since each one allocates a Buffer however short it is. */
export const CHUNK_OVERHEAD_BYTES = 128;

/** Receiving and decrypting cost CPU too, so a large body takes several turns. */
const BYTES_PER_TURN = 512 * 1024;

export interface BodyLimits {
  maxBytes: number;
  /** Called once the body exceeds `LARGE_RESPONSE_BYTES`. It may throw to abort the read. */
  onLarge?(): void;
}

function buildTooLargeError(source: string, { maxBytes }: BodyLimits): ResponseTooLargeError {
  return new ResponseTooLargeError(`${source}: the response is larger than ${formatBytes(maxBytes)}`);
}

/** Reads a whole body within its limit and its plane's buffer. It resolves in the plane's turn. */
export async function readBody(response: Readable, source: string, limits: BodyLimits): Promise<string> {
  const { budget } = getRequestScope();
  const chunks: Buffer[] = [];
  let bytes = 0;
  const addChunk = (chunk: Buffer): void => {
    chunks.push(chunk);
    const previousBytes = bytes;
    bytes += Math.max(chunk.length, CHUNK_OVERHEAD_BYTES);
    if (bytes > limits.maxBytes) throw buildTooLargeError(source, limits);
    if (previousBytes <= LARGE_RESPONSE_BYTES && bytes > LARGE_RESPONSE_BYTES) limits.onLarge?.();
    const bufferAvailable = budget?.responseBuffer.update(response, bytes);
    const isTurnOver = Math.floor(bytes / BYTES_PER_TURN) > Math.floor(previousBytes / BYTES_PER_TURN);
    const resumed = bufferAvailable ?? (isTurnOver ? budget?.takeTurn(bytes) : undefined);
    if (!resumed) return;
    response.pause();
    void resumed.then(() => response.resume());
  };
  try {
    await new Promise((resolve, reject) => {
      response.on("end", resolve).on("error", reject);
      response.on("data", (chunk: Buffer) => {
        try {
          if (!response.destroyed) addChunk(chunk);
        } catch (error) {
          reject(error);
          response.destroy();
        }
      });
    });
    await budget?.takeTurn(bytes);
    return Buffer.concat(chunks).toString();
  } finally {
    chunks.length = 0;
    budget?.responseBuffer.release(response);
  }
}

/** `limits` apply to the decompressed body, and `maxBytes` to the compressed one too, which may decode to nothing. */
export function readGzipBody(response: Readable, source: string, limits: BodyLimits): Promise<string> {
  // `pipeline` destroys both streams with the error of either, which `readBody` then reports.
  const decompressed = pipeline(response, createGunzip(), () => {});
  let compressedBytes = 0;
  response.on("data", (chunk: Buffer) => {
    compressedBytes += chunk.length;
    if (compressedBytes > limits.maxBytes) decompressed.destroy(buildTooLargeError(source, limits));
  });
  return readBody(decompressed, source, limits);
}
