"""PostgreSQL as people run it: behind PgBouncer, with a publication, and with libpq's options in the URL."""

import contextlib
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from outrider import Client
from outrider_server.process import SidecarProcess
from tests.support import eventually, run_cli

TABLES = "SELECT DISTINCT schemaname FROM pg_tables WHERE schemaname NOT IN ('pg_catalog', 'information_schema')"


@contextlib.contextmanager
def pgbouncer(postgres, database, settings):
    if not (program := shutil.which("pgbouncer", path=f"{os.defpath}:/usr/sbin")):
        (pytest.fail if os.environ.get("REQUIRE_POSTGRES") else pytest.skip)("PgBouncer is not installed")
    folder = postgres.folder
    (folder / "users").write_text('"outrider" ""\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={folder}\n[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = 6432\n"
        f"auth_type = trust\nauth_file = {folder}/users\nserver_round_robin = 1\n{settings}\n"
    )
    with subprocess.Popen([*postgres.as_owner, program, "--quiet", folder / "pgbouncer.ini"]) as process:
        try:
            eventually((folder / ".s.PGSQL.6432").exists)
            yield f"{database}&port=6432"
        finally:
            process.terminate()


def work_through_a_restart(url, tmp_path):
    def count_up(space):
        with Client(process.address, space) as client:
            for _ in range(10):
                client.board.update("n", lambda n: n + 1, default=0)
            (task := client.open_task(labels={"team": space})).agent("coder").charge(5)
            task.finish()
            task.purge(remove_labels=True)
            return client.board.get("n").value

    with SidecarProcess(url) as process, ThreadPoolExecutor() as pool:
        assert list(pool.map(count_up, "abcd")) == [10] * 4
        process.restart(signal.SIGTERM)
        assert list(pool.map(count_up, "abcd")) == [20] * 4
        with Client(process.address, "a") as client:
            assert client.delete_space()
            assert client.usage()[0].tokens == 40
        run_cli("backup", tmp_path / "copy", "--store", url, check=True)


@pytest.mark.integration
@pytest.mark.parametrize(
    "settings",
    [
        "pool_mode = session",
        "pool_mode = transaction\nignore_startup_parameters = search_path,extra_float_digits",
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_reset_query_always = 1",
    ],
    ids=["session", "transaction", "transaction with a small pool that forgets"],
)
def test_it_works_through_pgbouncer_and_keeps_to_its_own_schema(postgres, database, tmp_path, settings):
    with pgbouncer(postgres, database, settings) as url:
        work_through_a_restart(url, tmp_path)
    assert postgres.sql(TABLES, database) == "outrider"


def test_a_publication_of_all_tables_breaks_nothing(postgres, database, tmp_path):
    postgres.sql("CREATE PUBLICATION everything FOR ALL TABLES", database)
    work_through_a_restart(database, tmp_path)
    without_identity = """SELECT relname FROM pg_class WHERE relkind = 'r' AND relnamespace = 'outrider'::regnamespace
        AND relreplident = 'd' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)"""
    assert postgres.sql(without_identity, database) == ""


def test_the_url_may_have_the_options_of_libpq(database, tmp_path):
    options = "connect_timeout=10&channel_binding=require&keepalives=1&keepalives_idle=30&gssencmode=disable"
    with (tmp_path / "log").open("wb") as log, SidecarProcess(f"{database}&{options}", log=log) as process:
        run_cli("board", "put", "k", "1", "--address", process.address, check=True)
    assert "the option channel_binding in the store's URL is not applied" in (tmp_path / "log").read_text()
