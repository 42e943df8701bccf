import type { PackagedStack } from "./packaged-stack.ts";

const ACCOUNT_ID = "123456789012";
const REGION = "us-east-1";
const PSEUDO_PARAMETERS = {
  "AWS::Partition": "aws",
  "AWS::Region": REGION,
  "AWS::AccountId": ACCOUNT_ID,
  "AWS::StackName": "flotilla-prod",
};

/** SQS clients ignore the host of a queue's URL, and moto reads only the last segment. */
export const buildQueueUrl = (name: string): string => `http://127.0.0.1:9/${ACCOUNT_ID}/${name}`;

/** A resource that the template does not name is named after its logical ID. */
function resolveReference({ template }: PackagedStack, reference: string): string {
  if (reference in PSEUDO_PARAMETERS) return PSEUDO_PARAMETERS[reference];
  const [id, attribute] = reference.split(".");
  const { Type, Properties = {} } = template.Resources[id];
  const name = Properties.QueueName ?? Properties.FunctionName ?? Properties.Name ?? id;
  const service = Type.split("::")[1].toLowerCase();
  if (attribute === "Arn") return `arn:aws:${service}:${REGION}:${ACCOUNT_ID}:${name}`;
  return service === "sqs" && attribute !== "QueueName" ? buildQueueUrl(name) : name;
}

/** Evaluates a scalar of the template: a literal, `Ref`, `Fn::GetAtt`, `Fn::Sub` or `Fn::Join`. */
export function resolveValue(stack: PackagedStack, value): string {
  if (typeof value !== "object") return String(value);
  const [[intrinsic, argument]] = Object.entries<never>(value);
  switch (intrinsic) {
    case "Ref":
    case "Fn::GetAtt":
      return resolveReference(stack, [argument].flat().join("."));
    case "Fn::Sub":
      return String(argument).replace(/\$\{(.+?)\}/g, (_, reference) => resolveReference(stack, reference));
    case "Fn::Join":
      return [argument[1]]
        .flat()
        .map((item) => resolveValue(stack, item))
        .join(argument[0]);
    default:
      throw new Error(`resolveValue does not support ${intrinsic}`);
  }
}

/** The name at the end of an ARN of the template. A role's name is its logical ID. */
export const resolveName = (stack: PackagedStack, arn): string => resolveValue(stack, arn).split(":").at(-1);
