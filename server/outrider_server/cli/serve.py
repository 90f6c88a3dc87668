import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS
from outrider_server.cli._output import fail, say
from outrider_server.telemetry import logs

StreamUsage = Annotated[
    bool,
    typer.Option(
        envvar="OUTRIDER_STREAM_USAGE", help="Ask for the usage of a chat stream. Without it the charge is an estimate."
    ),
]


def command(
    config: Annotated[Path | None, typer.Option(envvar="OUTRIDER_CONFIG", help="A YAML config file.")] = None,
    listen: Annotated[
        list[str] | None,
        typer.Option(
            envvar="OUTRIDER_LISTEN",
            help="HOST:PORT or unix:PATH for gRPC, or local:PATH for the local channel; repeatable. "
            "Without TLS, a loopback address also opens the local channel.",
            show_default=DEFAULT_ADDRESS,
        ),
    ] = None,
    store: Annotated[
        str, typer.Option(envvar="OUTRIDER_STORE", help="A SQLite file, a postgresql:// URL, or `memory`.")
    ] = "outrider.db",
    advertise: Annotated[
        str | None,
        typer.Option(envvar="OUTRIDER_ADVERTISE", help="With PostgreSQL: the HOST:PORT at which peers reach this one."),
    ] = None,
    tokens: Annotated[
        Path | None, typer.Option(envvar="OUTRIDER_TOKENS", help="A YAML file of tokens; every call then needs one.")
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(envvar="OUTRIDER_TLS_CERT", help="A PEM certificate chain, for TLS on TCP ports.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(envvar="OUTRIDER_TLS_KEY", help="The certificate's PEM key.")] = None,
    tls_client_ca: Annotated[
        Path | None,
        typer.Option(envvar="OUTRIDER_TLS_CLIENT_CA", help="Accept only clients with a certificate from this CA."),
    ] = None,
    tls_ca: Annotated[
        Path | None, typer.Option(envvar="OUTRIDER_TLS_CA", help="With PostgreSQL: the CA of the peers' certificates.")
    ] = None,
    metrics: Annotated[
        str | None, typer.Option(envvar="OUTRIDER_METRICS", help="Serve Prometheus metrics on this HOST:PORT.")
    ] = None,
    console: Annotated[
        str | None, typer.Option(envvar="OUTRIDER_CONSOLE", help="Serve the web console on this HOST:PORT.")
    ] = None,
    console_url: Annotated[
        str | None,
        typer.Option(envvar="OUTRIDER_CONSOLE_URL", help="Where people reach the console, if by a name or a proxy."),
    ] = None,
    proxy: Annotated[
        str | None, typer.Option(envvar="OUTRIDER_PROXY", help="Serve the proxy for model calls on this HOST:PORT.")
    ] = None,
    upstream: Annotated[
        list[str] | None,
        typer.Option(envvar="OUTRIDER_UPSTREAM", help="Where the proxy sends calls: openai=URL or anthropic=URL."),
    ] = None,
    stream_usage: StreamUsage = True,
    log_format: Annotated[
        logs.LogFormat, typer.Option(envvar="OUTRIDER_LOG_FORMAT", help="How to write the log, on stderr.")
    ] = logs.LogFormat.text,
    allow_unauthenticated_network: Annotated[
        bool,
        typer.Option(
            "--allow-unauthenticated-network",
            envvar="OUTRIDER_ALLOW_UNAUTHENTICATED_NETWORK",
            help="Listen beyond loopback, trusting everyone who can connect.",
        ),
    ] = False,
) -> None:
    """Run the sidecar until SIGTERM."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # read on import; our own errors say more
    import uvloop

    from outrider_server import app
    from outrider_server.config import ConfigError
    from outrider_server.errors import StartupError, StoreError

    logs.configure(log_format)
    if upstream and not proxy:
        fail("--upstream is for the proxy; pass --proxy HOST:PORT too")
    access = (allow_unauthenticated_network, tokens, tls_cert, tls_key, tls_client_ca, tls_ca)
    options = app.Options(
        listen or [DEFAULT_ADDRESS],
        store,
        config,
        *access,
        metrics,
        console,
        console_url,
        advertise,
        proxy,
        upstream or (),
        stream_usage,
    )
    try:
        uvloop.run(app.serve(options, lambda addresses: say(f"outrider is listening on {' '.join(addresses)}")))
    except (ConfigError, StartupError, StoreError) as error:
        causes = error.problems if isinstance(error, ConfigError) else [error]
        if log_format is logs.LogFormat.text:
            fail(*causes)
        for cause in causes:
            logging.getLogger("outrider_server").error("%s", cause)
        fail()
