import { GetParameterCommand, PutParameterCommand, type SSMClient } from "@aws-sdk/client-ssm";
import { getChangesParameterName } from "./names.ts";

/** A standard parameter holds 4 KB, and a line has at most 101 bytes. */
const MAX_CHANGE_COUNT = 40;

/** Each change is `NAME CHANGE_ID`. */
export const getChangedPlaneName = (change: string): string => change.replace(/ .*/, "");

/**
 * The latest changes to a stage's secrets, as lines of an SSM parameter. Reading it is free, and it does not lag as
 * ListSecrets does. It is only a hint: concurrent writers can lose a change, which a later list then finds.
 */
export class PlaneChanges {
  readonly #client: SSMClient;
  readonly #parameterName: string;

  constructor(client: SSMClient, stage: string) {
    this.#client = client;
    this.#parameterName = getChangesParameterName(stage);
  }

  async listChanges(): Promise<string[]> {
    const response = await this.#client
      .send(new GetParameterCommand({ Name: this.#parameterName }))
      .catch((error) => (error.name === "ParameterNotFound" ? undefined : Promise.reject(error)));
    return response?.Parameter?.Value?.split("\n") ?? [];
  }

  /** Idempotent, so a caller can repeat it until the change has taken effect. `changeId` is a UUID. */
  async recordChange(name: string, changeId: string): Promise<void> {
    const change = `${name} ${changeId}`;
    const changes = await this.listChanges();
    if (changes.includes(change)) return;
    const otherChanges = changes.filter((other) => getChangedPlaneName(other) !== name);
    const Value = [...otherChanges, change].slice(-MAX_CHANGE_COUNT).join("\n");
    await this.#client.send(
      new PutParameterCommand({ Name: this.#parameterName, Type: "String", Overwrite: true, Value }),
    );
  }
}
