import { Command } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { escapeControlCharacters } from "../../shared/text/sanitize.ts";

type LoadCommand = () => Promise<{ defineCommand(command: Command): void }>;

const commands: Record<string, [summary: string, load: LoadCommand]> = {
  sandbox: ["Start a temporary fleet of real API servers, with a guided tour", () => import("./commands/sandbox.ts")],
  install: ["Create Flotilla's namespaces and CRDs", () => import("./commands/install.ts")],
  run: ["Run the relay and the functions in one process", () => import("./commands/run.ts")],
  relay: ["Run the relay alone, publishing to EventBridge", () => import("./commands/relay.ts")],
  planes: ["Add, list or remove the control planes of a stack on AWS", () => import("./commands/planes.ts")],
  join: ["Add a Push member cluster", () => import("./commands/join.ts")],
  unjoin: ["Remove a member cluster, leaving its workloads running", () => import("./commands/unjoin.ts")],
  suspend: ["Suspend dispatching of a policy's workloads", () => import("./commands/suspend.ts")],
  resume: ["Resume dispatching of a policy's workloads", () => import("./commands/resume.ts")],
  rollout: ["Follow, approve, abort or undo a staged rollout", () => import("./commands/rollout.ts")],
  status: ["Show what needs attention, then the clusters and workloads", () => import("./commands/status.ts")],
  explain: ["Say why a workload runs where it does", () => import("./commands/explain.ts")],
  plan: ["Show what would happen, writing nothing", () => import("./commands/plan.ts")],
  interpret: ["Check or run the rules for a kind, with no server", () => import("./commands/interpret.ts")],
  generate: ["Print the policies that select a whole release", () => import("./commands/generate.ts")],
  prune: ["Delete a retained member object, with its data", () => import("./commands/prune.ts")],
  etcd: ["Check etcd's nodes and quorum", () => import("./commands/etcd.ts")],
  events: ["Follow outcome events", () => import("./commands/events.ts")],
  "dead-letters": ["List or redrive dead letters on AWS", () => import("./commands/dead-letters.ts")],
};

/** Lists every command, but loads only those that `isRequested` accepts, which reduces the startup time. */
export async function buildProgram(isRequested: (name: string) => boolean): Promise<Command> {
  const program = new Command("flotilla")
    .description(manifest.description)
    .version(manifest.version)
    .exitOverride()
    // Usage errors quote their argument.
    .configureOutput({ outputError: (text, write) => write(escapeControlCharacters(text)) });
  for (const [name, [summary, loadCommand]] of Object.entries(commands)) {
    const command = program.command(name).description(summary);
    if (isRequested(name)) (await loadCommand()).defineCommand(command);
  }
  return program;
}
