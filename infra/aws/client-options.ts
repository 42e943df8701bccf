import { createKeepAliveAgent } from "../control-planes/agent.ts";

export const clientOptions = {
  /** A getter, so that each client that spreads these options has its own agents, which its `destroy` closes. */
  get requestHandler() {
    return {
      // The SDK has no default timeouts, so a request that hangs would block its caller indefinitely.
      connectionTimeout: 5000,
      requestTimeout: 15_000,
      throwOnRequestTimeout: true,
      // The SDK's own agents share 50 sockets among all planes, and count the wait for one as a connection timeout.
      httpAgent: createKeepAliveAgent("http:"),
      httpsAgent: createKeepAliveAgent("https:"),
    };
  },
};

export const sqsOptions = {
  get requestHandler() {
    return clientOptions.requestHandler;
  },
  // By default the SQS client goes to the queue URL's host, whatever endpoint is configured.
  useQueueUrlAsEndpoint: false,
};
