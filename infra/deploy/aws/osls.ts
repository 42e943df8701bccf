import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";

/** With this code, the plugin reports that the first of an upgrade's two stack updates has succeeded. */
export const EXIT_CODE_DEPLOY_AGAIN = 75;

/** Runs an osls command with this script's arguments, and propagates its exit code. */
export function runOsls(command: string, env: NodeJS.ProcessEnv = {}): void {
  const program = createRequire(import.meta.url).resolve("osls/bin/serverless.js");
  const { status } = spawnSync(process.execPath, [program, command, ...process.argv.slice(2)], {
    stdio: "inherit",
    env: { ...process.env, ...env },
  });
  process.exitCode = status ?? 1;
}
