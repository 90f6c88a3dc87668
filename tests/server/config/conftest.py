import pytest

from outrider_server.config import ConfigError, load


@pytest.fixture
def write(tmp_path):
    def write(content, name="outrider.yaml"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def refusal(write):
    """What loading says, as `LINE:COL: cause` lines."""

    def refusal(content):
        path = write(content)
        with pytest.raises(ConfigError) as refused:
            load(path)
        return "\n".join(str(problem).removeprefix(f"{path}:") for problem in refused.value.problems)

    return refusal
