import pytest


@pytest.fixture
def convert(folder, cli):
    """Imports one file, given its contents."""

    def convert(content, *flags, name="t.csv"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        done = cli("import", name, *flags)
        assert "Traceback" not in done.said
        assert done.code in (0, 1, 2), done.said
        return done

    return convert
