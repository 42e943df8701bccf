import { expect, it } from "vitest";
import { getInlineObject } from "../../shared/api/messages/inline-object.ts";

it.for([
  ["ordinary text", { note: "é😀" }, true],
  ["a last-applied configuration", { "kubectl.kubernetes.io/last-applied-configuration": "{}" }, false],
  ["more than 32 KiB", { note: "x".repeat(32 * 1024) }, false],
  ["U+FFFE", { note: "\ufffe" }, false],
  ["U+FFFF", { note: "\uffff" }, false],
])("an object with %s is sent inline or as a reference", ([, annotations, isInline]) => {
  const object = { apiVersion: "v1", kind: "Node", metadata: { name: "a", annotations } };
  expect(getInlineObject(object)).toEqual(isInline ? object : undefined);
});
