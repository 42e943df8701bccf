# The whole AWS stack. Rules, queues, Lambdas, roles and alarms come from functions/groups.ts; see docs/reference/aws.md.
#   npm run deploy -- --stage prod --region eu-west-1 --param maxConcurrency=20
service: flotilla
configValidationMode: error

plugins:
  - ./infra/deploy/aws/plugin.ts

provider:
  name: aws
  stage: prod
  region: ${env:AWS_REGION, 'us-east-1'}
  runtime: nodejs26.x
  architecture: arm64
  memorySize: 1024
  logRetentionInDays: 30
  versionFunctions: false

custom:
  flotilla:
    # Maximum concurrent invocations per group. By default a fifth of the account's limit, from 2 to 40.
    maxConcurrency: ${param:maxConcurrency, ''}
    # Of the group `collection`: counting the pods of a large member may take 240 s.
    timeoutSeconds: ${param:timeoutSeconds, 300}
    logLevel: ${param:logLevel, 'info'}
    # Subscribed to the alarms' SNS topic. This, both lists of CIDRs, subnetIds, securityGroupIds and relayPrincipalArn
    # are by default as deployed, and the value `none` clears each.
    alarmEmail: ${param:alarmEmail, ''}
    alarmQueueAgeSeconds: ${param:alarmQueueAgeSeconds, 1800}
    alarmMessagesPerMinute: ${param:alarmMessagesPerMinute, 10000}
    # Comma-separated private ranges that API servers and proxies may be in. Give an external relay the same list.
    allowedMemberCidrs: ${param:allowedMemberCidrs, ''}
    # Comma-separated ranges, public or private, in which interpreter webhooks are called.
    allowedInterpreterCidrs: ${param:allowedInterpreterCidrs, ''}
    # Comma-separated. Set both to reach private API servers.
    subnetIds: ${param:subnetIds, ''}
    securityGroupIds: ${param:securityGroupIds, ''}
    # An IAM principal that may assume the relay's role, besides EKS Pod Identity and ECS tasks.
    relayPrincipalArn: ${param:relayPrincipalArn, ''}
    # `fargate`, or `external` to host the relay yourself. By default as deployed, and `fargate` for a new stack.
    relay: ${param:relay, ''}
    relayImage: ${param:relayImage, 'public.ecr.aws/docker/library/node:26-slim'}
    # The number of control planes that the relay is sized for. By default as deployed, or those that exist if more.
    planeCapacity: ${param:planeCapacity, ''}

functions: ${flotilla:functions}
resources: ${flotilla:resources}
