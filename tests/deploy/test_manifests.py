import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import typer.main
from ruamel.yaml import YAML

from outrider_server.cli import build_app
from outrider_server.frontends.http.proxy.upstreams import KEY_VARIABLES

DEPLOY = Path(__file__).parents[2] / "deploy"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on PATH")


def variables_of_serve():
    flags = typer.main.get_command(build_app("serve")).commands["serve"].params
    return {*(flag.envvar for flag in flags), *KEY_VARIABLES.values()}


@needs("docker-compose")
def test_the_compose_file_is_valid_and_publishes_only_to_this_host():
    command = ["docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    service = json.loads(subprocess.check_output(command))["services"]["outrider"]
    assert set(service["environment"]) <= variables_of_serve()
    assert service["environment"]["OUTRIDER_TOKENS"] == service["secrets"][0]["target"]
    assert [port["host_ip"] for port in service["ports"]] == ["127.0.0.1"] * 2
    assert service["environment"]["OUTRIDER_PROXY"] == f"0.0.0.0:{service['ports'][1]['target']}"


@needs("docker-compose")
def test_the_cluster_file_gives_two_sidecars_one_postgres():
    command = ["docker-compose", "--file", DEPLOY / "compose.postgres.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, env={**os.environ, "POSTGRES_PASSWORD": "p@ss/"}))[
        "services"
    ]
    postgres = services.pop("postgres")
    assert len(services) == 2
    for service in services.values():
        settings = service["environment"]
        assert settings.pop("PGPASSWORD") == postgres["environment"]["POSTGRES_PASSWORD"]
        assert settings["OUTRIDER_STORE"] == "postgresql://{0}@postgres/{0}".format(
            postgres["environment"]["POSTGRES_USER"]
        )
        assert set(settings) <= variables_of_serve()
        assert [port["host_ip"] for port in service["ports"]] == ["127.0.0.1"]


@needs("kubernetes-validate")
@pytest.mark.integration
@pytest.mark.parametrize("version", ["1.29", "1.37"])
def test_the_pod_fits_the_kubernetes_schema(version):
    subprocess.run(["kubernetes-validate", "--strict", "-k", version, DEPLOY / "kubernetes.yaml"], check=True)


def test_the_pods_agents_and_probes_go_where_the_sidecar_listens():
    pod, _ = YAML(typ="safe").load_all(DEPLOY / "kubernetes.yaml")
    (sidecar,), (agents,) = pod["spec"]["initContainers"], pod["spec"]["containers"]
    settings, agent_settings = ({item["name"]: item.get("value") for item in c["env"]} for c in (sidecar, agents))
    assert set(settings) <= variables_of_serve()

    network, socket = settings["OUTRIDER_LISTEN"].split()
    assert agent_settings["OUTRIDER_ADDRESS"] == socket
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
        assert agent_settings[name].startswith(f"http://{settings['OUTRIDER_PROXY']}/")
    for container in (sidecar, agents):
        mounts = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
        assert mounts[str(Path(socket.removeprefix("unix:")).parent)] == "socket"
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert network == f"0.0.0.0:{sidecar[probe]['grpc']['port']}"
