import { globSync, readFileSync } from "node:fs";
import path from "node:path";
import { uniq } from "es-toolkit";
import { expect, test } from "vitest";

/** A directory may import those before it. docs/architecture.md describes each. */
const LAYERS = [
  "shared/text",
  "shared/json",
  "shared/yaml",
  "shared/api",
  "shared/domain",
  "shared/kube",
  "shared/lua",
  "shared/repositories",
  "shared/runtime",
  "shared/outcomes",
  "shared/views",
  "functions",
  "infra/input",
  "infra/control-planes",
  "infra/membership",
  "infra/relay",
  "infra/aws",
  "infra/deploy",
  "infra/sandbox",
  "infra/entrypoints",
  "infra/cli",
];

const sourceFiles = globSync("{shared,functions,infra}/**/*.{ts,mjs,cjs}");

/** Pairs of an importing and an imported file. Imports of types count. */
const imports = sourceFiles.flatMap((file) =>
  [...readFileSync(file, "utf8").matchAll(/\b(?:from|import|require)[ (]"(\.[^"]+\.[mc]?[jt]s)"/g)].map(
    ([, specifier]) => [file, path.join(path.dirname(file), specifier)],
  ),
);

const getLayerIndex = (file) => LAYERS.findIndex((layer) => file.startsWith(`${layer}/`));

/** Returns the nodes of one cycle, if the graph has any. */
function findCycle(edges) {
  const successors = Map.groupBy(edges, ([source]) => source);
  const visited = new Set();
  function findCycleFromNode(node, ancestors) {
    if (ancestors.includes(node)) return [...ancestors.slice(ancestors.indexOf(node)), node];
    if (visited.has(node)) return undefined;
    visited.add(node);
    const targets = uniq((successors.get(node) ?? []).map(([, target]) => target)).filter((target) => target !== node);
    return targets
      .values()
      .map((target) => findCycleFromNode(target, [...ancestors, node]))
      .find(Boolean);
  }
  return successors
    .keys()
    .map((node) => findCycleFromNode(node, []))
    .find(Boolean);
}

test("findCycle reports a cycle of three, and none in a diamond", () => {
  const parseEdges = (text) => text.split(" ").map((edge) => [...edge]);
  expect(findCycle(parseEdges("xa ab bc ca"))).toEqual(["a", "b", "c", "a"]);
  expect(findCycle(parseEdges("aa ab ac bd cd"))).toBeUndefined();
});

test("every source file is in a layer", () => {
  expect(imports.length).toBeGreaterThan(sourceFiles.length);
  expect(sourceFiles.filter((file) => getLayerIndex(file) < 0)).toEqual([]);
});

test("no file imports from a later layer", () => {
  expect(imports.filter(([importer, imported]) => getLayerIndex(importer) < getLayerIndex(imported))).toEqual([]);
});

test.each([2, 3, 4, Number.POSITIVE_INFINITY])("directories at depth %d form no import cycle", (depth) => {
  const getDirectory = (file) => path.dirname(file).split("/").slice(0, depth).join("/");
  expect(findCycle(imports.map((files) => files.map(getDirectory)))).toBeUndefined();
});
