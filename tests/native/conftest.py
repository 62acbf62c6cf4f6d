import shutil

import pytest
from native_builds import build_all


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The folder that holds what `build_all` makes."""
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    folder = tmp_path_factory.mktemp("native").resolve()
    build_all(folder)
    return folder


@pytest.fixture
def cann(built, monkeypatch):
    """The pretend CANN's folder, with the variables as its set_env.sh would leave them."""
    monkeypatch.setenv("ASCEND_HOME_PATH", str(built / "cann"))
    for name in ("ASCEND_OPP_PATH", "ASCEND_CUSTOM_OPP_PATH"):
        monkeypatch.delenv(name, raising=False)
    return built / "cann"
