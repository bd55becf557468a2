import pytest

import sysid2c


@pytest.fixture
def read(tmp_path):
    """Return a function that writes text or bytes to a file, and reads it with `read_log`."""

    def write_and_read(content, **options):
        path = tmp_path / "log"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return sysid2c.read_log(path, **options)

    return write_and_read
