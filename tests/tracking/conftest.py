import os

import pytest
from wandb_server import Server


@pytest.fixture(autouse=True)
def stranger(tmp_path, monkeypatch):
    """A user who has never logged in, and whose wandb server is a dead port on loopback."""
    for name in [name for name in os.environ if name.startswith(("WANDB_", "XDG_CONFIG", "XDG_DATA"))]:
        monkeypatch.delenv(name)
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("WANDB_CACHE_DIR", str(home / "cache"))
    monkeypatch.setenv("NETRC", str(home / ".netrc"))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")


@pytest.fixture
def server(stranger, tmp_path, monkeypatch):
    """The stand-in server, with the key that `wandb login` would have stored."""
    server = Server()
    monkeypatch.setenv("WANDB_BASE_URL", server.url)
    monkeypatch.setenv("WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL", "1")  # the client's own is 15 s
    entry = f"machine {server.url.removeprefix('http://')}\n  login user\n  password {'k' * 40}\n"
    (tmp_path / "home" / ".netrc").write_text(entry)
    yield server
    server.close()
