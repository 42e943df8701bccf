import * as z from "zod";
import { parseJson, stringifyJson } from "../../../shared/json/codec.ts";
import { getErrorMessage } from "../../../shared/kube/transport/errors.ts";
import { LineSplitter } from "../../../shared/kube/transport/line-splitter.ts";
import { escapeControlCharacters } from "../../../shared/text/sanitize.ts";
import { assertValid, objectSchema, parseCustomization, parseOperation, statusItemSchema } from "./inputs.ts";
import { createInterpreter, type OperationRequest, runOperation } from "./run-operation.ts";

const MAX_LINE_BYTES = 128 * 2 ** 20;

const requestSchema = z.strictObject({
  customization: z.unknown().optional(),
  operation: z.string(),
  object: objectSchema,
  observed: objectSchema.nullish(),
  replicas: z.int32().min(0).optional(),
  statusItems: z.array(statusItemSchema).nullish(),
});

function answerRequest(line: string): { result: unknown } | { error: string } {
  try {
    const request = parseJson<OperationRequest & { customization?: unknown }>(line);
    assertValid(requestSchema, request);
    const { customization } = request;
    const interpreter = createInterpreter(customization ? [parseCustomization(customization, "customization")] : []);
    return { result: runOperation(interpreter, { ...request, operation: parseOperation(request.operation) }) };
  } catch (error) {
    return { error: getErrorMessage(error) };
  }
}

/** Answers each line of standard input with one line, as soon as it is complete. Blank lines are skipped. */
export async function runBatch(): Promise<void> {
  const splitter = new LineSplitter(MAX_LINE_BYTES);
  function answerLines(chunk: Buffer): void {
    for (const line of splitter.push(chunk).map((text) => text.trim())) {
      if (line) process.stdout.write(`${escapeControlCharacters(stringifyJson(answerRequest(line)))}\n`);
    }
  }
  for await (const chunk of process.stdin) answerLines(chunk);
  answerLines(Buffer.from("\n"));
}
