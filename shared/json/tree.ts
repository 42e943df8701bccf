/** A path in a JSON tree. An edit copies only the nodes on its path, and treats `__proto__` as an ordinary key. */
export type Path = readonly (string | number)[];

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function getChild(parent: unknown, key: string | number): unknown {
  if (Array.isArray(parent)) return typeof key === "number" ? parent[key] : undefined;
  return isRecord(parent) && Object.hasOwn(parent, key) ? parent[key] : undefined;
}

export function getPathValue(root: unknown, path: Path): unknown {
  return path.reduce(getChild, root);
}

/** Sets an own property in place, where an assignment to `__proto__` would set the prototype. */
export function setProperty(object: object, key: string, value: unknown): void {
  if (key !== "__proto__") (object as Record<string, unknown>)[key] = value;
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

/** A copy of `root` with `value` at the path, or without that key if `value` is undefined. Creates missing parents. */
export function setPathValue<T>(root: T, [key, ...remainingPath]: Path, value: unknown): T {
  if (key === undefined) return value as T;
  const child = getChild(root, key);
  const nextChild = setPathValue(child, remainingPath, value);
  if (nextChild === child) return root;
  if (Array.isArray(root)) return root.toSpliced(Number(key), 1, ...(nextChild === undefined ? [] : [nextChild])) as T;
  const copy: Record<string, unknown> = { ...root, [key]: nextChild };
  if (nextChild === undefined) delete copy[key];
  return copy as T;
}

export function removeKeys<T>(root: T, path: Path, keys: readonly string[]): T {
  const record = getPathValue(root, path);
  if (!isRecord(record) || !keys.some((key) => getChild(record, key) !== undefined)) return root;
  const copy = { ...record };
  for (const key of keys) delete copy[key];
  return setPathValue(root, path, copy);
}

/** A copy of `target` with each value that `source` has at `paths`, except empty strings. */
export function copyPathValues<T>(target: T, source: unknown, paths: readonly Path[]): T {
  return paths.reduce((result, path) => {
    const value = getPathValue(source, path);
    return value === undefined || value === "" ? result : setPathValue(result, path, value);
  }, target);
}

/** The entries of `record` whose keys satisfy `predicate`. */
export function filterKeys<V>(
  record: Record<string, V> | undefined,
  predicate: (key: string) => boolean,
): Record<string, V> {
  return Object.fromEntries(Object.entries(record ?? {}).filter(([key]) => predicate(key)));
}

/** Freezes `root` and all that it contains. It skips a frozen value, so a shared tree is traversed once. */
export function freezeTree(root: unknown): void {
  const pending = [root];
  while (pending.length > 0) {
    const value = pending.pop();
    if (typeof value !== "object" || value === null || Object.isFrozen(value)) continue;
    for (const child of Object.values(Object.freeze(value))) pending.push(child);
  }
}
