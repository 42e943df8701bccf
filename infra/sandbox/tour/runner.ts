import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { styleText } from "node:util";
import type { KubeObject } from "../../../shared/api/meta.ts";
import { getErrorMessage } from "../../../shared/kube/transport/errors.ts";
import { sanitizeText } from "../../../shared/text/sanitize.ts";
import { parseDocuments } from "../../../shared/views/manifests/documents.ts";
import { resolvePackageFile } from "../../input/package-files.ts";
import type { SandboxFleet } from "../fleet.ts";

const POLL_INTERVAL_MS = 150;

/** Runs and prints the tour's steps. Every printed result is read from an API server. */
export class TourRunner {
  readonly fleet: SandboxFleet;
  readonly #timeoutMs: number;
  #chapterCount = 0;
  #lastActionAt = Date.now();

  constructor(fleet: SandboxFleet, timeoutMs = 90_000) {
    this.fleet = fleet;
    this.#timeoutMs = timeoutMs;
  }

  startChapter(title: string): void {
    console.log(`\n${styleText("bold", `${++this.#chapterCount}. ${title}`)}`);
  }

  async runAction(description: string, action: () => unknown): Promise<void> {
    console.log(`   ${styleText("cyan", "→")} ${description}`);
    await action();
    this.#lastActionAt = Date.now();
  }

  /** Creates the objects of a file in docs/examples on the control plane. */
  applyExample(example: string, description: string): Promise<void> {
    const file = `docs/examples/${example}`;
    const { kube } = this.fleet.plane;
    return this.runAction(`apply ${file}: ${description}`, async () => {
      for (const { value } of parseDocuments(file, await readFile(resolvePackageFile(file), "utf8"))) {
        const object = value as KubeObject;
        await kube.create(await kube.resolve(object), object);
      }
    });
  }

  /** Polls until `readState` returns `expected`, and prints it with the time since the last action. */
  async waitForState(subject: string, expected: string, readState: () => Promise<string>): Promise<void> {
    const deadline = Date.now() + this.#timeoutMs;
    const readStateOrError = (): Promise<string> => readState().catch(getErrorMessage);
    let actual = await readStateOrError();
    while (actual !== expected) {
      if (Date.now() > deadline) {
        throw new Error(
          `tour step "${subject}" timed out after timeoutMs=${this.#timeoutMs}: expected "${expected}", got "${actual}"`,
        );
      }
      await sleep(POLL_INTERVAL_MS);
      actual = await readStateOrError();
    }
    const elapsedSeconds = ((Date.now() - this.#lastActionAt) / 1000).toFixed(1);
    console.log(
      `   ${styleText("green", "✓")} ${subject}: ${sanitizeText(actual)} ${styleText("dim", `(${elapsedSeconds} s)`)}`,
    );
  }
}
