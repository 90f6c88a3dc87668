import signal
import socket

from tests.support import run_cli


def test_a_serving_sidecar_is_healthy(shared_sidecar):
    result = run_cli("health", "--address", shared_sidecar.address)
    assert (result.returncode, result.stdout, result.stderr) == (0, "serving\n", "")


def test_a_frozen_sidecar_is_not_healthy(serve):
    sidecar = serve()
    sidecar.process.send_signal(signal.SIGSTOP)
    result = run_cli("health", "--address", sidecar.address)
    assert result.returncode == 1
    assert result.stderr.startswith(f"no answer from the sidecar at {sidecar.address}: ")


def test_with_no_sidecar_one_line_names_the_address():
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unserved.getsockname()[1]}"
        result = run_cli("health", "--address", address)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"no answer from the sidecar at {address}: ")
