import { minBy } from "es-toolkit";
import { parseQuantity } from "../../../api/quantity.ts";
import { copyPathValues, removeKeys } from "../../../json/tree.ts";
import { checkField } from "../parts/health.ts";
import type { KindRules } from "../parts/kind-rules.ts";
import { type PhaseStatus, selectPhase } from "../parts/phases.ts";
import { selectTargets } from "../parts/targets.ts";

interface PvcStatus extends PhaseStatus {
  accessModes?: string[];
  capacity?: { storage?: string };
}

const VOLUME_NAME_PATH = ["spec", "volumeName"];
const STORAGE_CLASS_PATH = ["spec", "storageClassName"];

export const persistentVolumeClaim: KindRules<{ storageClassName?: string }, PvcStatus> = {
  group: "",
  kind: "PersistentVolumeClaim",
  pruneManifest: (manifest) =>
    removeKeys(manifest, ["metadata", "annotations"], ["volume.kubernetes.io/selected-node"]),
  // A member sets its default `storageClassName`, and rejects any update that removes it.
  retainFields: (desired, live) =>
    copyPathValues(
      desired,
      live,
      desired.spec?.storageClassName === undefined ? [VOLUME_NAME_PATH, STORAGE_CLASS_PATH] : [VOLUME_NAME_PATH],
    ),
  conditions: {
    trueOnAny: [
      "Resizing",
      "FileSystemResizePending",
      "ControllerResizeError",
      "NodeResizeError",
      "ModifyingVolume",
      "ModifyVolumeError",
    ],
  },
  getHealthCause: (live) => checkField(live, "phase", { oneOf: ["Bound"] }),
  aggregateStatus(_, members) {
    const targets = selectTargets(members);
    const boundStatuses = targets.flatMap(({ status }) => (status?.capacity?.storage ? status : []));
    const { capacity, accessModes } =
      minBy(boundStatuses, (status) => Number(parseQuantity(status.capacity?.storage ?? "0"))) ?? {};
    return { phase: selectPhase(["Lost", "Pending", "Bound"], targets), capacity, accessModes };
  },
};
