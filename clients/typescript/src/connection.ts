/** The channel to a sidecar, and the credentials that go with it. */
import { createSecureContext } from "node:tls";

import * as grpc from "@grpc/grpc-js";

import { InvalidCall } from "./errors.js";
import { only } from "./wire.js";

/** The contents of PEM files, not their paths. */
export interface TlsOptions {
  /** Who may sign the sidecar's certificate; by default, Node's own roots. */
  ca?: string | Buffer;
  /** This client's certificate and key, for mutual TLS. */
  cert?: string | Buffer;
  key?: string | Buffer;
}

const CHANNEL_OPTIONS: grpc.ChannelOptions = {
  "grpc.enable_http_proxy": 0,
  "grpc.enable_retries": 0,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.service_config_disable_resolution": 1,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1_000,
  "grpc.dns_min_time_between_resolutions_ms": 1_000,
  "grpc.keepalive_time_ms": 10_000,
  "grpc.keepalive_timeout_ms": 10_000,
  "grpc.max_receive_message_length": -1,
};

export function openChannel(address: string, tls: boolean | TlsOptions): grpc.Client {
  if (!/^(unix:.+|[^\s/]+:\d{1,5})$/.test(address)) {
    throw new InvalidCall(`the address must be HOST:PORT or unix:PATH, not ${JSON.stringify(address)}`);
  }
  const credentials = tls ? secure(tls === true ? {} : tls) : grpc.credentials.createInsecure();
  return new grpc.Client(address, credentials, CHANNEL_OPTIONS);
}

function secure(tls: TlsOptions): grpc.ChannelCredentials {
  for (const [name, pem] of Object.entries(only(tls, "ca", "cert", "key"))) {
    if (pem !== undefined && !String(pem).includes("-----BEGIN ")) {
      throw new InvalidCall(`tls.${name} must be the contents of a PEM file`);
    }
  }
  if (!tls.cert !== !tls.key) throw new InvalidCall("give tls.cert and tls.key together");
  try {
    return grpc.credentials.createFromSecureContext(createSecureContext(tls));
  } catch (error) {
    throw new InvalidCall(`the TLS certificate or key cannot be used: ${error}`);
  }
}

export function metadataFor(token: string | undefined): grpc.Metadata {
  const metadata = new grpc.Metadata();
  if (token) {
    // gRPC's own complaint would quote the token.
    if (!/^[!-~]+$/.test(token)) throw new InvalidCall("a token may hold only printable ASCII, with no spaces");
    metadata.set("authorization", `Bearer ${token}`);
  }
  return metadata;
}
