import { createRequire } from "node:module";
import path from "node:path";

/**
 * Resolves `relativePath` against the package root, when run from source, from the bundle or from an installed package.
 */
export function resolvePackageFile(relativePath: string): string {
  return path.join(path.dirname(createRequire(import.meta.url).resolve("flotilla/package.json")), relativePath);
}
