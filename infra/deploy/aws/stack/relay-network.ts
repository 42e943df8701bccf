import type { Resources } from "./cloudformation.ts";
import type { StackOptions } from "./options.ts";

export interface RelayNetwork {
  resources: Resources;
  /** The resources that must exist before a task can pull its image. */
  dependencyIds: string[];
  awsvpcConfiguration: object;
}

const ZONE_INDEXES = [0, 1];

/**
 * The given subnets, or else a VPC of the relay's own: an account may have no default VPC. There a task has a public
 * address, which costs a ninth of a NAT gateway, and a security group with no ingress rule.
 */
export function buildRelayNetwork({ subnetIds, securityGroupIds }: StackOptions): RelayNetwork {
  if (subnetIds.length > 0) {
    const awsvpcConfiguration = { Subnets: subnetIds, SecurityGroups: securityGroupIds, AssignPublicIp: "DISABLED" };
    return { resources: {}, dependencyIds: [], awsvpcConfiguration };
  }
  const VpcId = { Ref: "RelayVpc" };
  const RouteTableId = { Ref: "RelayRouteTable" };
  const resources: Resources = {
    RelayVpc: { Type: "AWS::EC2::VPC", Properties: { CidrBlock: "192.168.252.0/23" } },
    RelayGateway: { Type: "AWS::EC2::InternetGateway", Properties: {} },
    RelayGatewayAttachment: {
      Type: "AWS::EC2::VPCGatewayAttachment",
      Properties: { VpcId, InternetGatewayId: { Ref: "RelayGateway" } },
    },
    RelayRouteTable: { Type: "AWS::EC2::RouteTable", Properties: { VpcId } },
    RelayRoute: {
      Type: "AWS::EC2::Route",
      DependsOn: ["RelayGatewayAttachment"],
      Properties: { RouteTableId, DestinationCidrBlock: "0.0.0.0/0", GatewayId: { Ref: "RelayGateway" } },
    },
    RelaySecurityGroup: {
      Type: "AWS::EC2::SecurityGroup",
      Properties: { VpcId, GroupDescription: "The Flotilla relay: outbound connections only" },
    },
  };
  for (const zoneIndex of ZONE_INDEXES) {
    resources[`RelaySubnet${zoneIndex}`] = {
      Type: "AWS::EC2::Subnet",
      Properties: {
        VpcId,
        CidrBlock: `192.168.${252 + zoneIndex}.0/24`,
        AvailabilityZone: { "Fn::Select": [zoneIndex, { "Fn::GetAZs": "" }] },
      },
    };
    resources[`RelaySubnet${zoneIndex}Routes`] = {
      Type: "AWS::EC2::SubnetRouteTableAssociation",
      Properties: { RouteTableId, SubnetId: { Ref: `RelaySubnet${zoneIndex}` } },
    };
  }
  const awsvpcConfiguration = {
    Subnets: ZONE_INDEXES.map((zoneIndex) => ({ Ref: `RelaySubnet${zoneIndex}` })),
    SecurityGroups: [{ Ref: "RelaySecurityGroup" }],
    AssignPublicIp: "ENABLED",
  };
  const dependencyIds = ["RelayRoute", ...ZONE_INDEXES.map((zoneIndex) => `RelaySubnet${zoneIndex}Routes`)];
  return { resources, dependencyIds, awsvpcConfiguration };
}
