"""The home is a small filesystem in memory that only this run's processes see, so it can be filled without harm."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

_PRIVATE = "CHAOS_OWN_MOUNTS"
_MOUNT = ("mount", "-t", "tmpfs", "-o", "size=160m,mode=700", "chaos")
_UNSHARE = ("unshare", "--mount", *(("--map-current-user", "--keep-caps") if os.getuid() else ()))


def possible():
    """Whether this system lets a process have mounts of its own. The trial mount ends with its process."""
    with suppress(FileNotFoundError):
        trial = subprocess.run([*_UNSHARE, *_MOUNT, Path(__file__).parent], capture_output=True, check=False)
        return trial.returncode == 0
    return False


def go_private():
    """Starts this program again, with mounts of its own."""
    if not os.environ.get(_PRIVATE) and possible():
        os.execvpe(_UNSHARE[0], [*_UNSHARE, *sys.orig_argv], os.environ | {_PRIVATE: "1"})


class Disk:
    def __init__(self, home):
        self.small = bool(os.environ.get(_PRIVATE))
        self.full = False
        self.fills = 0
        self._home = home
        home.mkdir()
        if self.small:
            subprocess.run([*_MOUNT, home], check=True)

    @contextmanager
    def filling(self):
        """Gives a function that takes up whatever room there is."""
        assert self._home.is_mount()

        def top_up():
            with suppress(OSError):
                os.posix_fallocate(ballast.fileno(), os.fstat(ballast.fileno()).st_size, shutil.disk_usage(path).free)

        self.full, self.fills, path = True, self.fills + 1, self._home / "ballast"
        try:
            with path.open("wb") as ballast:
                yield top_up
        finally:
            path.unlink()
            self.full = False

    def close(self):
        """Leaves the files on the ordinary disk."""
        if self.small:
            subprocess.run(["cp", "-a", self._home, kept := self._home.with_name("kept")], check=False)
            subprocess.run(["umount", "--lazy", self._home], check=True)
            kept.replace(self._home)
