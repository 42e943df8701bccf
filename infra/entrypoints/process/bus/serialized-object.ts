/** A task that waits in a backlog keeps its inline object as JSON text, a quarter of the parsed object's memory. */
import type { Task } from "../../../../shared/api/messages/task.ts";
import type { KubeObject } from "../../../../shared/api/meta.ts";

/** It has the metadata that `mergeTasks` compares. */
type SerializedObject = KubeObject & { [TEXT]?: string };

const TEXT = Symbol("text");
/** The tasks of one event share its object, and so its text. */
const serializedObjects = new WeakMap<KubeObject, SerializedObject>();

function serializeObject(object: KubeObject): SerializedObject {
  const { apiVersion, kind } = object;
  const { name, resourceVersion } = object.metadata;
  return { apiVersion, kind, metadata: { name, resourceVersion }, [TEXT]: JSON.stringify(object) };
}

/** An object whose text exceeds `maxLength` is removed, and so is read when the task runs. */
export function serializeTaskObject(task: Task, maxLength: number): Task {
  const object: SerializedObject | undefined = task.object;
  if (!object) return task;
  const serialized = object[TEXT] ? object : serializedObjects.getOrInsertComputed(object, serializeObject);
  return { ...task, object: (serialized[TEXT] as string).length <= maxLength ? serialized : undefined };
}

export function parseTaskObject(task: Task): Task {
  const text = (task.object as SerializedObject | undefined)?.[TEXT];
  return text ? { ...task, object: JSON.parse(text) } : task;
}
