import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import { median, range } from "es-toolkit";
import { groups } from "../../functions/groups.ts";
import { getQueueUrlVariable } from "../../infra/aws/group-messages.ts";
import { BUNDLE_FILE, bundleFunctions } from "../../infra/deploy/aws/bundle.ts";
import { createTemporaryDirectory } from "../../infra/sandbox/processes/child-processes.ts";

const MAX_BUNDLE_BYTES = 2e6;
const MAX_LOAD_CPU_MS = 250;
const RUN_COUNT = 3;

const LOAD_SCRIPT = `
  const before = process.cpuUsage();
  await import(process.argv[1]);
  const { user, system } = process.cpuUsage(before);
  console.log((user + system) / 1000);
`;

/** The CPU time that a new process spends importing the bundle as `groupName`. Loading makes no request. */
function measureLoadCpuMs(bundleFile: string, groupName: string): number {
  const env = {
    FLOTILLA_GROUP: groupName,
    FLOTILLA_STAGE: "bench",
    FLOTILLA_FAILED_QUEUE_URL: "http://127.0.0.1:9/failed",
    ...Object.fromEntries(groups.map(({ name }) => [getQueueUrlVariable(name), `http://127.0.0.1:9/${name}`])),
    AWS_ENDPOINT_URL: "http://127.0.0.1:9",
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_ACCESS_KEY_ID: "testing",
    AWS_SECRET_ACCESS_KEY: "testing",
    AWS_REGION: "us-east-1",
  };
  const args = ["--no-warnings", "--input-type=module", "--eval", LOAD_SCRIPT, pathToFileURL(bundleFile).href];
  return Number(execFileSync(process.execPath, args, { env, encoding: "utf8" }));
}

const directory = createTemporaryDirectory("flotilla-bundle-");
const bundleFile = path.join(directory.path, BUNDLE_FILE);
const bundle = await bundleFunctions();
writeFileSync(bundleFile, bundle);
const loadTimes = groups.map(({ name: groupName }) => ({
  group: groupName,
  loadCpuMs: Math.round(median(range(RUN_COUNT).map(() => measureLoadCpuMs(bundleFile, groupName)))),
}));
directory.remove();

const maxLoadCpuMs = Math.max(...loadTimes.map((load) => load.loadCpuMs));
const formatKilobytes = (bytes: number): string => `${Math.round(bytes / 1000)} kB`;
console.table(loadTimes);
console.log(
  `Lambda bundle: ${formatKilobytes(bundle.length)} (limit ${formatKilobytes(MAX_BUNDLE_BYTES)}), ${formatKilobytes(gzipSync(bundle).length)} compressed`,
);
console.log(
  `Slowest load: ${maxLoadCpuMs} ms of CPU (limit ${MAX_LOAD_CPU_MS}), median of ${RUN_COUNT}, Node ${process.versions.node}`,
);
if (bundle.length >= MAX_BUNDLE_BYTES || maxLoadCpuMs >= MAX_LOAD_CPU_MS) process.exitCode = 1;
