import { randomUUID } from "node:crypto";
import { omit } from "es-toolkit";
import { deployments } from "../../infra/sandbox/readiness.ts";
import { resourceBindings } from "../../shared/api/binding.ts";
import { getRef } from "../../shared/api/meta.ts";
import { getBindingId, getDefaultWorkName, getExecutionNamespace } from "../../shared/api/names.ts";
import { omitSchema } from "../../shared/api/resource-type.ts";
import { works } from "../../shared/api/work.ts";
import { buildDeployment } from "../support/objects.ts";
import { watchObjects } from "./watch.ts";

export const SAMPLE_NAME = "app-ref";
const SERVER_METADATA = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];

const getWorkNameOf = (name: string): string => getDefaultWorkName(getRef(buildDeployment(name)));

/**
 * Creates the Deployment `SAMPLE_NAME`, and records every version of it and of the objects that derive from it, until
 * `signal` aborts. `works` and `memberObjects` have one list of versions for each member.
 */
export async function recordSample({ plane, members }, signal: AbortSignal) {
  async function recordVersions(server, type, namespace?: string) {
    const versions = [];
    const { changes } = await watchObjects(server, type, signal, namespace);
    changes.on("change", (name, object) => object && name.startsWith(SAMPLE_NAME) && versions.push(object));
    return versions;
  }
  const sample = {
    templates: await recordVersions(plane, deployments),
    bindings: await recordVersions(plane, resourceBindings),
    works: await Promise.all(members.map(({ name }) => recordVersions(plane, works, getExecutionNamespace(name)))),
    memberObjects: await Promise.all(members.map((member) => recordVersions(member, deployments))),
  };
  await plane.kube.create(deployments, buildDeployment(SAMPLE_NAME));
  return sample;
}

/** Writes versions of `sample` as those of the Deployment `name`, with its own names and IDs. It makes no reads. */
export function createCloneWriter(sample, name: string) {
  // In order: the Work's name contains the Deployment's.
  const replacements = new Map([
    [getWorkNameOf(SAMPLE_NAME), getWorkNameOf(name)],
    [SAMPLE_NAME, name],
    [getBindingId(sample.bindings[0]), randomUUID()],
  ]);

  function cloneVersion(version, metadata = {}) {
    let text = JSON.stringify({ ...version, metadata: omit(version.metadata, SERVER_METADATA) });
    for (const [original, replacement] of replacements) text = text.replaceAll(original, replacement);
    const clone = JSON.parse(text);
    Object.assign(clone.metadata, metadata);
    return clone;
  }

  return {
    cloneVersion,
    async createObject(kube, type, version) {
      const created = await kube.create(omitSchema(type), cloneVersion(omit(version, ["status"])));
      replacements.set(version.metadata.uid, created.metadata.uid);
      return created;
    },
    updateObject(kube, type, { metadata: { uid, resourceVersion } }, version) {
      replacements.set(version.metadata.uid, uid);
      return kube.update(omitSchema(type), cloneVersion(omit(version, ["status"]), { uid, resourceVersion }));
    },
    /** A custom resource's status update ignores `spec`, so omitting it saves the server CPU. */
    updateStatus(kube, type, stored, version) {
      const object = type === deployments ? stored : omit(stored, ["spec"]);
      return kube.update(omitSchema(type), { ...object, status: cloneVersion(version).status }, "status");
    },
  };
}
