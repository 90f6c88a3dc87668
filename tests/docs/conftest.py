import pytest

from tests.docs.reader import Reader


@pytest.fixture
def reader(tmp_path, monkeypatch):
    reader = Reader(tmp_path, monkeypatch)
    # What the pages take the reader to have: an address that tells a person, and its secret.
    monkeypatch.setenv("ONCALL_WEBHOOK", reader.local("http://127.0.0.1:80/hook"))
    monkeypatch.setenv("ONCALL_SECRET", "a secret for the manual")
    yield reader
    reader.close()
