import { EXIT_CODE_DEPLOY_AGAIN, runOsls } from "./osls.ts";

runOsls("deploy");
if (process.exitCode === EXIT_CODE_DEPLOY_AGAIN) runOsls("deploy");
