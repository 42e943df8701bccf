import { defineConfig } from "vitest/config";

const onRealServers = { testTimeout: 120_000, hookTimeout: 240_000 };
const ISOLATION_TESTS = "test/integration/isolation/*.test.ts";
/** They start no API server, but need `dist/`, child processes, large inputs or a module graph of their own. */
const SLOW_TESTS = ["test/**/*.slow.test.ts", "test/compatibility/*.test.ts"];

export default defineConfig({
  test: {
    // No test may reach AWS or an instance's metadata service, whatever the shell holds.
    env: {
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_ACCESS_KEY_ID: "testing",
      AWS_SECRET_ACCESS_KEY: "testing",
      AWS_REGION: "us-east-1",
      AWS_ENDPOINT_URL: "http://127.0.0.1:9",
      // The API servers then collect garbage rarely, which saves CPU and takes more memory.
      GOGC: "700",
      GOMEMLIMIT: "1500MiB",
    },
    coverage: { include: ["{shared,functions,infra}/**/*.ts"], reporter: ["text-summary", "html"] },
    projects: [
      {
        extends: true,
        test: {
          name: "unit",
          include: ["test/**/*.test.ts"],
          exclude: ["test/{integration,aws}/**", ...SLOW_TESTS],
          testTimeout: 60_000,
          maxWorkers: 2,
          // Each worker imports the source once. So no file may use vi.mock, and each test's stubs are undone.
          isolate: false,
          // A larger young generation saves collections in the property tests.
          execArgv: ["--min-semi-space-size=32"],
          restoreMocks: true,
          unstubEnvs: true,
          setupFiles: "test/support/restore-timers.ts",
          experimental: { viteModuleRunner: false, nodeLoader: false },
        },
      },
      {
        extends: true,
        test: { name: "slow", include: SLOW_TESTS, testTimeout: 60_000, maxWorkers: 2 },
      },
      {
        extends: true,
        test: {
          name: "integration",
          include: ["test/integration/**/*.test.ts"],
          exclude: [ISOLATION_TESTS],
          // These tests mostly wait for servers, so two files fit on two cores.
          maxWorkers: 2,
          sequence: { groupOrder: 1 },
          ...onRealServers,
        },
      },
      {
        extends: true,
        // It checks a latency, so nothing runs beside it.
        test: { name: "isolation", include: [ISOLATION_TESTS], sequence: { groupOrder: 2 }, ...onRealServers },
      },
      {
        extends: true,
        test: { name: "aws", include: ["test/aws/**/*.test.ts"], fileParallelism: false, ...onRealServers },
      },
    ],
  },
});
