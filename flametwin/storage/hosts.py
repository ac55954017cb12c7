"""Some shared file systems are mounted so that each machine sees only its own locks."""

import os
import re
from pathlib import Path

from flametwin.errors import FlametwinError
from flametwin.storage.files import write_text

MOUNTS = Path("/proc/mounts")
_LOCAL_LOCKS = re.compile(r"\b(localflock|nolock|local_lock=(all|flock))\b")  # Lustre's option, and NFS's


def require_one_host(record: Path) -> None:
    """On such a file system, a study belongs to the first machine that worked on it."""
    lines = MOUNTS.read_text(errors="replace").splitlines() if MOUNTS.exists() else []
    options = {Path(words[1]): words[3] for words in map(str.split, lines)}
    if not _LOCAL_LOCKS.search(next((options[folder] for folder in record.parents if folder in options), "")):
        return
    if not record.exists():
        write_text(record, os.uname().nodename)
    if (host := record.read_text()) != os.uname().nodename:
        raise FlametwinError(
            f"this file system does not share locks between machines, and the study was last run on {host}; "
            f"work on it there, or make sure that nothing runs there and delete {record}"
        )
