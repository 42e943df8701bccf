import { pascalCase } from "es-toolkit";

export interface Resource {
  Type: string;
  DeletionPolicy?: "Retain";
  UpdateReplacePolicy?: "Retain";
  DependsOn?: string[];
  Properties: object;
}
export type Resources = Record<string, Resource>;

export const buildLogicalId = (groupName: string, suffix: string): string => pascalCase(groupName) + pascalCase(suffix);

export const buildArnReference = (id: string): object => ({ "Fn::GetAtt": [id, "Arn"] });

/** An ARN in the stack's own account and region. */
export function buildLocalArn(service: string, resource: string): object {
  return { "Fn::Sub": `arn:\${AWS::Partition}:${service}:\${AWS::Region}:\${AWS::AccountId}:${resource}` };
}

export const buildPolicyDocument = (statements: object[]): object => ({ Version: "2012-10-17", Statement: statements });

export function buildAllowStatement(actions: string[], resource: unknown, condition?: object): object {
  return { Effect: "Allow", Action: actions, Resource: resource, ...(condition && { Condition: condition }) };
}
