"""The step of a job that runs an OpenFOAM solver, has it save its work now and then, and restarts it from there.

It is run as a script, `foam_run.py LOG SECONDS COMMAND...`, and imports only the standard library. Every SECONDS it
sends the solver OpenFOAM's own `writeNowSignal`. A time folder counts as a checkpoint once the log shows two later
iterations, since every rank has by then finished writing it.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

TIME = r"\d+(?:\.\d+)?(?:e[-+]?\d+)?"
RECORD = "checkpoint.json"
MARK = b"\n// Added while the solver runs.\n"
WRITE_NOW = signal.SIGURG  # a process that has not asked for it ignores it


def has_new_checkpoint(case: Path, log: str) -> bool:
    record = _record(case)
    return bool(record.get("log") == log and record["new"])


def take_over(case: Path) -> None:
    """In a copy of a case, the checkpoint is not the new job's own work."""
    _save(case, _record(case) | {"new": False})


def main(log: str, seconds: float, command: list[str]) -> int:
    case, control = Path(), Path("system/controlDict")
    record = _record(case)
    if record.get("log") != log:
        _save(case, record := {"log": log, "before": max(_times(), default=0), "time": 0, "asked": False, "new": False})
    for value, folders in _times().items():
        if value > max(record["before"], record["time"]):
            _remove(folders)  # it may be half written
    original = control.read_bytes().partition(MARK)[0]
    restart = f"startFrom startTime; startTime {record['time']!r};" if record["time"] else ""
    _write(control, original + MARK + f"OptimisationSwitches {{ writeNowSignal {WRITE_NOW:d}; }} {restart}\n".encode())
    header = Path(log).stat().st_size
    signal.signal(signal.SIGTERM, lambda *_: None)  # the solver gets it too, and its end is waited for
    try:
        process = subprocess.Popen(command, close_fds=False)
    except OSError as error:
        print(f"Cannot start {command[0]}: {error.strerror}")
        return 127
    ended = threading.Event()
    (watcher := threading.Thread(target=_watch, args=(record, seconds, header, ended))).start()
    process.wait()
    ended.set()
    watcher.join()
    if not process.returncode:
        _save(case, {})
        _remove(_times().get(record["time"], []) if record["asked"] else [])
        _write(control, original)
    return process.returncode


def _watch(record: dict[str, Any], seconds: float, header: int, ended: threading.Event) -> None:
    due, asked = time.monotonic() + seconds, False
    while not ended.wait(min(20, seconds / 4)):
        if _note_checkpoint(record, asked):
            asked = False
        if time.monotonic() > due and not asked:
            due, asked = time.monotonic() + seconds, _ask_to_write(record["log"], header)
    _note_checkpoint(record, asked)


def _note_checkpoint(record: dict[str, Any], asked: bool) -> bool:
    """Record the latest whole time folder, and delete the one before it if nobody else wanted that."""
    written = _times()
    if not (later := [value for value in written if value > max(record["before"], record["time"])]):
        return False
    logged = [float(value) for value in re.findall(rf"(?m)^Time = ({TIME})s?\n", _read(record["log"], -(2**20)))[-2:]]
    if len(logged) < 2 or not (whole := [value for value in later if value < min(logged)]):
        return False
    spare = written.get(record["time"], []) if record["asked"] else []
    record.update(time=max(whole), asked=asked, new=True)
    _save(Path(), record)
    _remove(spare)
    return True


def _ask_to_write(log: str, header: int) -> bool:
    """The first rank passes the request on to the others. Its log begins with its host and process id."""
    found = re.search(r'(?m)^Host +: "?([^"\s.]+).*\nPID +: (\d+)(?s:.*)^Time = ', _read(log, header))
    if found and found[1] == os.uname().nodename.partition(".")[0]:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(int(found[2]), WRITE_NOW)
            return True
    return False


def _times() -> dict[float, list[Path]]:
    """The folders of each time, the processors' too."""
    found: dict[float, list[Path]] = {}
    for folder in (*Path().glob("[0-9]*"), *Path().glob("processor*/[0-9]*")):
        if re.fullmatch(TIME, folder.name):
            found.setdefault(float(folder.name), []).append(folder)
    return found


def _remove(folders: list[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)  # the solver's own purgeWrite may be at it too


def _read(log: str, offset: int) -> str:
    with Path(log).open("rb") as file:
        file.seek(offset if offset >= 0 else max(0, Path(log).stat().st_size + offset))
        return file.read(2**20).decode("latin-1")


def _record(case: Path) -> dict[str, Any]:
    return dict(json.loads((case / RECORD).read_text())) if (case / RECORD).exists() else {}


def _save(case: Path, record: dict[str, Any]) -> None:
    _write(case / RECORD, json.dumps(record).encode())


def _write(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}")
    draft.write_bytes(data)
    draft.rename(path)


if __name__ == "__main__":
    code = main(sys.argv[1], float(sys.argv[2]), sys.argv[3:])
    if code < 0:  # end as the solver did
        with contextlib.suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code)
