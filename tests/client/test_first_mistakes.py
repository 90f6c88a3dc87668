"""What a newcomer forgets is met with what to do about it."""

import socket

import pytest

from outrider import Refused, Unavailable


def test_with_no_sidecar_the_error_says_how_to_start_one(new_client, tmp_path):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{unserved.getsockname()[1]}", f"unix:{tmp_path}/s"):
            with pytest.raises(Unavailable, match="Start one with `outrider serve`"):
                new_client(address, timeout=0.5).board.get("key")


def test_with_no_config_a_workflow_asks_for_one(client):
    with pytest.raises(
        Refused, match="no workflow 'refunds'; the config has none, so start the sidecar with `--config"
    ):
        client.start("refunds")


def test_an_unknown_task_may_be_misspelt_or_in_another_space(client):
    with pytest.raises(Refused, match="no task 'nope'; check the id and the space"):
        client.task("nope").trace()
