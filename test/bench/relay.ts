import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { assembleWatch } from "../../infra/relay/assemble-watches.ts";
import { Tracker } from "../../infra/relay/tracker.ts";
import { defaultSettings } from "../../shared/api/settings.ts";
import { bindingWatch } from "../../shared/runtime/watches/bindings.ts";
import { templateWatch } from "../../shared/runtime/watches/templates.ts";
import { workWatch } from "../../shared/runtime/watches/works.ts";
import { buildDeployment, buildWork } from "../support/index.ts";
import type { Suite } from "./measure.ts";
import { buildNthBinding } from "./workloads.ts";

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

function measureHeapBytes(): number {
  collectGarbage();
  return process.memoryUsage().heapUsed;
}

/** The heap bytes that the relay's tracker retains per observed object. */
function measureRetainedBytes(watch, objectCount: number, buildObject: (index: number) => object): number {
  const tracker = new Tracker(assembleWatch(watch), buildObject(0), defaultSettings, () => () => {});
  const initialBytes = measureHeapBytes();
  for (let index = 0; index < objectCount; index++) {
    const object = buildObject(index);
    Object.assign(object.metadata, { uid: randomUUID(), resourceVersion: String(index + 1), generation: 1 });
    tracker.recordWatchEvent(JSON.parse(JSON.stringify(object)), false);
  }
  const bytes = measureHeapBytes() - initialBytes;
  assert.equal(tracker.removeAll().length, objectCount);
  return bytes / objectCount;
}

/** The relay's memory for each object that it watches. */
export const relay: Suite = {
  defaults: { objects: 20_000 },
  async run({ objects: objectCount }) {
    const buildNthDeployment = (index: number) => buildDeployment(`app-${index}`);
    return {
      "bytes for a template": measureRetainedBytes(templateWatch, objectCount, buildNthDeployment),
      "bytes for a binding": measureRetainedBytes(bindingWatch, objectCount, buildNthBinding),
      "bytes for a Work": measureRetainedBytes(workWatch, objectCount, (index) =>
        buildWork("member1", buildNthDeployment(index)),
      ),
    };
  },
};
