import { getChild, getPathValue, isRecord, type Path } from "../../../json/tree.ts";

function listKeys(value: unknown): (string | number)[] {
  if (Array.isArray(value)) return [...value.keys()];
  return isRecord(value) ? Object.keys(value) : [];
}

/** The paths in `root` that have a value and match the dotted `pattern`, in which `*` is any key or index. */
export function findPaths(root: unknown, pattern: string): Path[] {
  return (pattern ? pattern.split(".") : []).reduce<Path[]>(
    (paths, segment) =>
      paths.flatMap((path) => {
        const parent = getPathValue(root, path);
        return (segment === "*" ? listKeys(parent) : [segment])
          .filter((key) => (getChild(parent, key) ?? undefined) !== undefined)
          .map((key) => [...path, key]);
      }),
    [[]],
  );
}

export function findValues(root: unknown, patterns: readonly string[]): unknown[] {
  return patterns.flatMap((pattern) => findPaths(root, pattern)).map((path) => getPathValue(root, path));
}
