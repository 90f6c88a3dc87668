/** The channel to a sidecar, and the credentials that go with it. */
import { readFileSync } from "node:fs";

import * as grpc from "@grpc/grpc-js";

import { InvalidCall } from "./errors.js";

/** What is not given comes from the environment. */
export interface Credentials {
  /** A bearer token. $OUTRIDER_TOKEN */
  token?: string;
  /** `true` uses TLS even with no `tlsCa`, trusting Node's roots; `false` turns it off. $OUTRIDER_TLS */
  tls?: boolean;
  /** Use TLS, trusting the CA in this PEM file. $OUTRIDER_TLS_CA */
  tlsCa?: string;
  /** This client's certificate for mutual TLS, as a PEM file. $OUTRIDER_CLIENT_CERT */
  clientCert?: string;
  /** Its key, as a PEM file. $OUTRIDER_CLIENT_KEY */
  clientKey?: string;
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

export function openChannel(address: string, given: Credentials): grpc.Client {
  if (!/^(unix:.+|[^\s/]+:\d{1,5})$/.test(address)) {
    throw new InvalidCall(`the address must be HOST:PORT or unix:PATH, not ${JSON.stringify(address)}`);
  }
  // A sidecar's Unix socket never has TLS.
  const secure = address.startsWith("unix:") ? undefined : tlsFor(given);
  return new grpc.Client(address, secure ?? grpc.credentials.createInsecure(), CHANNEL_OPTIONS);
}

function tlsFor({ tls = tlsSwitch(), tlsCa, clientCert, clientKey }: Credentials): grpc.ChannelCredentials | undefined {
  if (tls === false) return undefined;
  const ca = readPem("tlsCa", tlsCa || process.env.OUTRIDER_TLS_CA, "CERTIFICATE");
  const cert = readPem("clientCert", clientCert || process.env.OUTRIDER_CLIENT_CERT, "CERTIFICATE");
  const key = readPem("clientKey", clientKey || process.env.OUTRIDER_CLIENT_KEY, "PRIVATE KEY");
  if (!cert !== !key) throw new InvalidCall("clientCert and clientKey go together");
  try {
    return tls || ca || cert ? grpc.credentials.createSsl(ca, key, cert) : undefined;
  } catch (error) {
    throw new InvalidCall(`the TLS certificate or key cannot be used: ${error}`);
  }
}

function tlsSwitch(): boolean | undefined {
  const word = process.env.OUTRIDER_TLS;
  if (!word) return undefined;
  if (/^(1|true|yes)$/i.test(word)) return true;
  if (/^(0|false|no)$/i.test(word)) return false;
  throw new InvalidCall(`OUTRIDER_TLS must be true or false, not ${JSON.stringify(word.slice(0, 20))}`);
}

function readPem(option: string, path: string | undefined, kind: string): Buffer | undefined {
  if (!path) return undefined;
  // Otherwise the error below would quote a private key.
  if (String(path).includes("-----")) throw new InvalidCall(`${option} takes the path of a PEM file, not its content`);
  let content: Buffer;
  try {
    content = readFileSync(path);
  } catch (error) {
    throw new InvalidCall(`cannot read ${option}: ${error}`);
  }
  if (!content.includes(`${kind}-----`)) throw new InvalidCall(`${option} ${path} holds no PEM ${kind.toLowerCase()}`);
  return content;
}

export function metadataFor({ token = process.env.OUTRIDER_TOKEN }: Credentials): grpc.Metadata {
  const metadata = new grpc.Metadata();
  const secret = token?.trim();
  if (secret) {
    // gRPC's own complaint would quote the token.
    if (!/^[!-~]+$/.test(secret)) throw new InvalidCall("a token may hold only printable ASCII, with no spaces");
    metadata.set("authorization", `Bearer ${secret}`);
  }
  return metadata;
}
