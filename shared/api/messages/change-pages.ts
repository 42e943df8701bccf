import { partition } from "es-toolkit";
import type { Change } from "./change.ts";

/** An invocation runs the tasks of up to ten events at once, and must finish them before its timeout. */
const MAX_PAGE_SIZE = 25;
/** Below the 64 KB that AWS bills as one event, with the first reference repeated in `ref`. */
const MAX_PAGE_BYTES = 48 * 1024;

type PageItem = NonNullable<Change["page"]>[number];

function buildPage(changes: [Change, ...Change[]]): Change {
  const [first] = changes;
  if (changes.length === 1) return first;
  const page = changes.map(({ ref, owner, parts }): PageItem => ({ ref, owner, parts }));
  const parts = [...new Set(changes.flatMap((change) => change.parts))];
  return { ...first, owner: undefined, object: undefined, parts, page };
}

/** Combines the `resync`s and the `tick`s among `changes`, which must come from one list or one cycle of one watch. */
export function combineChanges(changes: readonly Change[]): Change[] {
  const [pageable, others] = partition(changes, ({ type }) => type === "resync" || type === "tick");
  const groups: [Change, ...Change[]][] = [];
  let remainingBytes = 0;
  for (const change of pageable) {
    const bytes = Buffer.byteLength(JSON.stringify([change.ref, change.owner, change.parts]));
    const group = groups.at(-1);
    if (group && group.length < MAX_PAGE_SIZE && bytes <= remainingBytes) group.push(change);
    else {
      groups.push([change]);
      remainingBytes = MAX_PAGE_BYTES;
    }
    remainingBytes -= bytes;
  }
  return [...others, ...groups.map(buildPage)];
}

/** One change for each object that `change` names. */
export function splitChange(change: Change): Change[] {
  return change.page?.map((item) => ({ ...change, page: undefined, ...item })) ?? [change];
}
