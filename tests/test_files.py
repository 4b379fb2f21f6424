import os
import stat

import pytest

from tirls.files import write_atomically


def test_a_link_and_the_permissions_stay(tmp_path):
    (real := tmp_path / "real.py").write_text("old")
    real.chmod(0o750)
    (link := tmp_path / "link.py").symlink_to(real)
    write_atomically(link, b"new")
    assert (link.is_symlink(), real.read_text(), stat.S_IMODE(real.stat().st_mode)) == (True, "new", 0o750)


def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    (path := tmp_path / "k.py").write_text("old")
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, b"new")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_pipe_is_written_into_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(path, b"data")
        assert (reader.read(), path.is_fifo()) == (b"data", True)
