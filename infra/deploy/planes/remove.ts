import { InputError } from "../../../shared/text/input-error.ts";
import { connectStoredPlane } from "./identity.ts";
import type { Stage } from "./stage.ts";
import { waitUntilReleased } from "./wait.ts";

export interface RemoveResult {
  /** Whether the relay is known to have stopped serving it. A plane that is removed may well be unreachable. */
  isConfirmed: boolean;
  /** `addPlane` restores a secret only for the same control plane, and cannot read its value until then. */
  hasServerId: boolean;
}

/** Schedules the deletion of the plane's secret, and writes nothing to the plane or its members. */
export async function removePlane(stage: Stage, name: string, timeoutMs: number): Promise<RemoveResult> {
  const store = stage.openStore(name);
  const metadata = await store.readMetadata();
  if (!metadata) throw new InputError(`the stage ${stage.name} has no control plane named ${name}`);
  const connection = await connectStoredPlane(stage, name);
  if (connection?.serverId && !metadata.serverId) await store.saveServerId(connection.serverId);
  if (!metadata.isRemoved) await store.removeSecret();
  await stage.createNotifier(name)();
  const isConfirmed = connection ? await waitUntilReleased(connection.kube, Date.now() + timeoutMs) : false;
  connection?.kube.connection.close();
  return { isConfirmed, hasServerId: Boolean(metadata.serverId ?? connection?.serverId) };
}
