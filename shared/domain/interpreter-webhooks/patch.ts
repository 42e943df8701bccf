import { attempt } from "es-toolkit";
import * as z from "zod";
import { parseJson } from "../../json/codec.ts";
import { isSameJson } from "../../json/digest.ts";
import { OverrideBudget } from "../overrides/budget.ts";
import { getPointerError, JsonDraft, parsePointer } from "../overrides/json-patch.ts";

const pointerSchema = z.string().refine((pointer) => !getPointerError(pointer));

const valueSchema = z.custom((value) => value !== undefined);

const patchSchema = z.array(
  z.union([
    z.object({ op: z.enum(["add", "replace", "test"]), path: pointerSchema, value: valueSchema }),
    z.object({ op: z.literal("remove"), path: pointerSchema, value: z.unknown().optional() }),
    z.object({ op: z.enum(["move", "copy"]), path: pointerSchema, from: pointerSchema }),
  ]),
);

function applyOperation(draft: JsonDraft, operation: z.infer<typeof patchSchema>[number]): void {
  const subPath = operation.path;
  draft.budget.charge("operation", 1);
  if ("from" in operation) {
    const text = JSON.stringify(draft.getMutable(parsePointer(operation.from)));
    // Each `copy` can double the document.
    draft.budget.charge("character", text.length);
    if (operation.op === "move") draft.applyPatch({ operator: "remove", subPath: operation.from });
    draft.applyPatch({ operator: "add", subPath, value: JSON.parse(text) });
  } else if (operation.op !== "test") draft.applyPatch({ operator: operation.op, subPath, value: operation.value });
  else if (!isSameJson(draft.getMutable(parsePointer(subPath)), operation.value)) throw new Error("the values differ");
}

/** A copy of `document` with the JSON Patch (RFC 6902) in `patchText` applied. No error quotes either of them. */
export function applyJsonPatch(document: unknown, patchText: string): unknown {
  const [, patch] = attempt(() => parseJson(patchText));
  const { data: operations, error } = patchSchema.safeParse(patch);
  if (!operations) {
    const index = error.issues[0]?.path[0];
    if (typeof index !== "number") throw new Error("response.patch is not a JSON Patch");
    throw new Error(`response.patch[${index}] must have a valid op and path, and the value or from that op requires`);
  }
  const draft = new JsonDraft(document, new OverrideBudget("the patch exceeds"));
  for (const [index, operation] of operations.entries()) {
    try {
      applyOperation(draft, operation);
    } catch (cause) {
      throw new Error(`response.patch[${index}] (${operation.op}) cannot be applied: ${(cause as Error).message}`);
    }
  }
  return draft.finish();
}
