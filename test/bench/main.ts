import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import Table from "cli-table3";
import { Argument, Command, InvalidArgumentError, Option } from "commander";
import { kebabCase, mapValues, median, range, round } from "es-toolkit";
import { KARMADA_BIN } from "../peer/karmada.ts";
import { applications } from "./applications.ts";
import { commands } from "./commands.ts";
import { custom, lua } from "./custom-kinds.ts";
import { edit } from "./edit.ts";
import { fleet, propagation } from "./fleet.ts";
import { growth } from "./growth.ts";
import { idle } from "./idle.ts";
import { lambda } from "./lambda/index.ts";
import { type Measurements, SUBJECTS, type Subject, type Suite } from "./measure.ts";
import { relay } from "./relay.ts";
import { release } from "./release.ts";
import { rollout } from "./rollout.ts";
import { scheduling } from "./scheduling.ts";
import { startup } from "./startup.ts";
import { wide } from "./wide.ts";

const suites: Record<string, Suite> = {
  scheduling,
  fleet,
  propagation,
  custom,
  lua,
  edit,
  release,
  rollout,
  growth,
  commands,
  applications,
  idle,
  wide,
  relay,
  lambda,
  startup,
};
/** These scripts print their own reports, and fail when a limit is exceeded. */
const scriptNames = ["bundles", "plan"];
const names = [...Object.keys(suites), ...scriptNames];

function parseNonNegativeInteger(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("expected a non-negative integer");
  return Number(text);
}

function runScript(file: string): void {
  const args = [...process.execArgv, fileURLToPath(new URL(file, import.meta.url))];
  if (spawnSync(process.execPath, args, { stdio: "inherit" }).status !== 0) process.exitCode = 1;
}

const computeMedians = (runs: Measurements[]): Measurements =>
  mapValues(runs[0], (firstValue, key) =>
    typeof firstValue === "string" ? firstValue : round(median(runs.map((run) => Number(run[key]))), 2),
  );

async function runSuite(name: string, flags: Record<string, number>, selected: Subject[]): Promise<void> {
  const suite = suites[name];
  const parameters = mapValues(suite.defaults, (defaultValue, flag) => flags[flag] ?? defaultValue);
  const subjects = selected.filter((subject) => subject === "flotilla" || suite.otherSubjects?.includes(subject));
  if (subjects.length === 0) return;
  const runs = subjects.map((): Measurements[] => []);
  for (const run of range(1, flags.runs + 1)) {
    for (const [index, subject] of subjects.entries()) {
      console.error(`${name}: ${subject}, run ${run} of ${flags.runs}`);
      const measurements = await suite.run(parameters, subject);
      console.error(JSON.stringify(computeMedians([measurements])));
      runs[index].push(measurements);
    }
  }
  const results = runs.map(computeMedians);
  const table = new Table({ head: [name, ...subjects], style: { head: [], border: [], compact: true } });
  table.push(...Object.keys(results[0]).map((key) => [key, ...results.map((measurements) => measurements[key])]));
  console.log(suite.formatReport?.(results[0], parameters) ?? table.toString());
  const resultsBySubject = Object.fromEntries(subjects.map((subject, index) => [subject, results[index]]));
  console.log(JSON.stringify({ suite: name, runs: flags.runs, ...parameters, ...resultsBySubject }));
}

const command = new Command("npm run bench --")
  .description("Measures Flotilla on Linux, and Karmada in alternating runs when KARMADA_BIN is set.")
  .addArgument(new Argument("[suites...]", "default: all").choices(names))
  .option("--runs <n>", "report the median of this many runs", parseNonNegativeInteger, 3)
  .addOption(
    new Option("--subjects <names...>", "measure only these; `minimum` makes only the necessary writes")
      .choices(SUBJECTS)
      .default(SUBJECTS.filter((subject) => subject !== "karmada" || KARMADA_BIN)),
  );
const suiteFlags = Object.entries(suites).flatMap(([name, { defaults }]) =>
  Object.entries(defaults).map(([flag, defaultValue]) => ({ name, flag, defaultValue })),
);
for (const [flag, uses] of Map.groupBy(suiteFlags, ({ flag }) => flag)) {
  const description = `for ${uses.map(({ name }) => name).join(" and ")}`;
  command.option(`--${kebabCase(flag)} <n>`, description, parseNonNegativeInteger, uses[0].defaultValue);
}
command.parse();
if (command.opts().runs < 1) command.error("--runs: expected 1 or more");
if (command.opts().subjects.includes("karmada") && !KARMADA_BIN)
  command.error("--subjects karmada requires KARMADA_BIN");

runScript("../../infra/deploy/build/ensure-built.mjs");
for (const name of command.args.length ? command.args : names) {
  if (scriptNames.includes(name)) runScript(`${name}.ts`);
  else await runSuite(name, command.opts(), command.opts().subjects);
}
process.exit();
