import { once } from "node:events";
import { createServer, request as forwardRequest } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { resolveValue } from "./intrinsics.ts";
import type { PackagedStack } from "./packaged-stack.ts";

export interface IamRequest {
  /** The role's logical ID, which the caller sends as its access key ID. */
  role: string;
  action: string;
  resource: string;
  /** The `events:source` of an entry. */
  source?: string;
  /** Other condition keys. */
  context?: Record<string, string | undefined>;
}

/** An allowed API call. */
export interface AwsCall {
  role: string;
  operation: string;
  /** The request's JSON text. */
  body: string;
  receivedAt: number;
}

export const buildArn = (service: string, resource: string) => `arn:aws:${service}:us-east-1:123456789012:${resource}`;

/** The authorization requests that IAM would evaluate for one API request. */
function buildIamRequests(role: string, service: string, operation: string, body): IamRequest[] {
  const request = { role, action: `${service}:${operation.replace(/Batch$/, "")}` };
  switch (service) {
    case "sqs":
      return [{ ...request, resource: buildArn(service, body.QueueName ?? body.QueueUrl.split("/").at(-1)) }];
    case "events":
      return (body.Entries ?? [{ EventBusName: body.Name }]).map(({ EventBusName, Source }) => ({
        ...request,
        resource: buildArn(service, `event-bus/${EventBusName}`),
        source: Source,
      }));
    case "ssm":
      return [{ ...request, resource: buildArn(service, `parameter${body.Name}`) }];
    case "monitoring":
      return [
        { role, action: `cloudwatch:${operation}`, resource: "*", context: { "cloudwatch:namespace": body.Namespace } },
      ];
    default: {
      const resource = body.SecretId ? buildArn(service, `secret:${body.SecretId}-AbCdEf`) : "*";
      const context = { "secretsmanager:VersionStage": body.VersionStage, "secretsmanager:VersionId": body.VersionId };
      return [{ ...request, resource, context }];
    }
  }
}

const matchesWildcard = (pattern: string, text: string): boolean =>
  new RegExp(`^${pattern.split("*").map(RegExp.escape).join(".*")}$`).test(text);

const CONDITION_OPERATORS: Record<string, (expected: string[], actual: string | undefined) => boolean> = {
  StringEquals: (expected, actual) => expected.includes(actual),
  StringNotEquals: (expected, actual) => !expected.includes(actual),
  StringEqualsIfExists: (expected, actual) => actual === undefined || expected.includes(actual),
  StringLike: (expected, actual) =>
    actual !== undefined && expected.some((pattern) => matchesWildcard(pattern, actual)),
  Null: (expected, actual) => expected.includes(String(actual === undefined)),
};

/** Evaluates the inline policies of a packaged role. */
export function isAllowed(stack: PackagedStack, { role, action, resource, source, context }: IamRequest): boolean {
  const resolveList = (values): string[] => [values].flat().map((value) => resolveValue(stack, value));
  const conditionKeys = { "events:source": source, ...context };
  const matchesCondition = ([operator, expectedValues]): boolean =>
    Object.entries(expectedValues).every(([key, values]) =>
      CONDITION_OPERATORS[operator](resolveList(values), conditionKeys[key]),
    );
  const effects = stack.template.Resources[role].Properties.Policies.flatMap(
    ({ PolicyDocument }) => PolicyDocument.Statement,
  )
    .filter(
      ({ Action, Resource, Condition = {} }) =>
        resolveList(Action).includes(action) &&
        resolveList(Resource).some((pattern) => matchesWildcard(pattern, resource)) &&
        Object.entries(Condition).every(matchesCondition),
    )
    .map(({ Effect }) => Effect);
  return effects.includes("Allow") && !effects.includes("Deny");
}

/** moto enforces no IAM policy, so this proxy denies each request that the caller's packaged role does not allow. */
export async function startIamProxy(upstream: string, stack: PackagedStack) {
  const allowed: IamRequest[] = [];
  const denied: IamRequest[] = [];
  const calls: AwsCall[] = [];
  const server = createServer(async (request, response) => {
    const { method, headers } = request;
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    const [role, , , service] = /Credential=([^,]+)/.exec(headers.authorization)[1].split("/");
    const operation = String(headers["x-amz-target"]).split(".")[1];
    const iamRequests = buildIamRequests(role, service, operation, JSON.parse(body.toString()));
    const deniedRequests = iamRequests.filter((iamRequest) => !isAllowed(stack, iamRequest));
    denied.push(...deniedRequests);
    if (deniedRequests.length) return void response.writeHead(403).end('{"__type":"AccessDeniedException"}');
    allowed.push(...iamRequests);
    calls.push({ role, operation, body: body.toString(), receivedAt: Date.now() });
    forwardRequest(upstream, { method, headers }, (upstreamResponse) =>
      upstreamResponse.pipe(response.writeHead(upstreamResponse.statusCode, upstreamResponse.headers)),
    )
      .on("error", () => response.destroy())
      .end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { endpoint, allowed, denied, calls, stop: () => server.close().closeAllConnections() };
}
