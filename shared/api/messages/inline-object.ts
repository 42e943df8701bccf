import { type KubeObject, trimManagedFields } from "../meta.ts";

/** Half of the 64 KB that AWS bills as one event. */
const MAX_INLINE_LENGTH = 32 * 1024;
/** EventBridge may deliver these unescaped, and SQS would then reject every change in the event. */
const SQS_REJECTED_CHARACTER = /[\ufffe\uffff]/;
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

/** `object` in the form that an event or a task embeds, or undefined if only its reference may be sent. */
export function getInlineObject(object: KubeObject): KubeObject | undefined {
  // The annotation must not be published, and an update from an object that omits it would remove it.
  if (object.metadata.annotations?.[LAST_APPLIED] !== undefined) return undefined;
  const inlineObject = trimManagedFields(object);
  const text = JSON.stringify(inlineObject);
  return text.length <= MAX_INLINE_LENGTH && !SQS_REJECTED_CHARACTER.test(text) ? inlineObject : undefined;
}
