import os
import signal

from tests.support import eventually, start_agent


def test_a_config_is_reloaded_whole_or_not_at_all(connect, tmp_path):
    path, log = tmp_path / "outrider.yaml", tmp_path / "log"
    with log.open("wb") as errors:
        sidecar = connect("profiles: {default: {max_tokens: 100}}", log=errors)
    early = sidecar.open_task()

    def new_tasks_limit():
        return sidecar.open_task().status().limits.tokens

    path.write_text("profiles: {default: {max_tokens: 200}, other: {max_tokenz: 1}}")
    eventually(lambda: "max_tokenz" in log.read_text())
    assert new_tasks_limit() == 100

    path.write_text("profiles: {default: {max_tokens: 300}}")
    eventually(lambda: new_tasks_limit() == 300)

    # The same size and time, so that only the signal can have it read.
    stamp = path.stat()
    path.write_text("profiles: {default: {max_tokens: 400}}")
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    sidecar.process.process.send_signal(signal.SIGHUP)
    eventually(lambda: new_tasks_limit() == 400)
    assert early.status().limits.tokens == 100


def test_the_parser_does_not_outlive_a_sidecar_that_is_killed_during_a_reload(tmp_path):
    program = """
        import asyncio, pathlib, sys
        from outrider_server.config.reloader import Reloader

        reloader = Reloader(pathlib.Path(sys.argv[1]), pathlib.Path.read_text, "config")
        reloader.ask()
        print("reloading")
        asyncio.run(reloader.run(print))
    """
    os.mkfifo(path := tmp_path / "outrider.yaml")
    sidecar = start_agent(program, path)
    with path.open("w"):  # opens once the parser is reading
        sidecar.kill()
        # The parser shares this output, which therefore ends only when both have gone.
        assert sidecar.communicate(timeout=20)[0] == ""
