"""Writing a user's file so that a crash or a full disk leaves the old one whole."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    """Keeps the file's permissions and, where it may, its owner. Writes through a symbolic link, and into a pipe."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)
        return
    target = Path(os.path.realpath(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(13, "Permission denied", str(path))
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tirls-") as folder:
        with (draft := Path(folder, target.name)).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError, PermissionError):
            shutil.copymode(target, draft)
            if hasattr(os, "chown"):
                os.chown(draft, target.stat().st_uid, target.stat().st_gid)
        draft.replace(target)
