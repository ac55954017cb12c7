"""Training as a job, for models that need more than a login node may give."""

import sys
from collections.abc import Callable
from pathlib import Path

from flametwin.campaign import training
from flametwin.errors import FlametwinError
from flametwin.launchers import Launchers
from flametwin.launchers.jobs import UNLIMITED_GB, Job, Request, Step, ending
from flametwin.storage.files import read_json, remove_tree, write_json
from flametwin.storage.models import Version
from flametwin.storage.workspace import Workspace
from flametwin.study.launching import Training

LOG, ORDER, ANSWER = "log.train", "order.json", "answer.json"


def train(
    study: Workspace,
    model: str | None,
    progress: Callable[[int, int, str], None] | None = None,
    launcher: str | None = None,
    **options: bool,
) -> Version:
    """`training.train`: in a job if a `launcher` is named or study.toml has `[launcher.training]`, and else here."""
    settings, folder = study.settings.launcher, study.folder / "jobs" / "training"
    launchers = Launchers(settings, launcher)
    order = {"study": str(study.folder), "settings": study.text, "model": model, "options": options}
    attached = launchers.is_alive(folder) and read_json(folder / ORDER) == order
    launchers.wait(folder)  # a killed command's job runs on
    if not attached:
        if not (launcher or settings.training):
            return training.train(study, model, progress, **options)
        launchers.chosen.require()
        training.reconcile(study)
        training.training_data(study)
        job = settings.filled(settings.training or Training()).model_copy(update={"nodes": 1})
        remove_tree(folder)
        write_json(folder / ORDER, order)
        step = Step([sys.executable, "-P", "-m", "flametwin.campaign.training_job"], LOG, resumable=True)
        threads = {"OMP_NUM_THREADS": str(job.cores)}
        Job([step.after(job.setup)], 3600 * job.time_limit_hours, UNLIMITED_GB, threads).write(folder)
        launchers.chosen.submit(folder, Request(job.cores, job.time_limit_hours, job, threads=True))
        launchers.wait(folder)
    if not (folder / ANSWER).exists():
        how = {"timeout": "reached launcher.training.time_limit_hours", "failed": "failed"}
        raise FlametwinError(
            f"the training job {how.get(ending(folder).status, 'was stopped')}; see {folder / LOG}, and train again: "
            "a neural model goes on from its last checkpoint"
        )
    if error := (answer := read_json(folder / ANSWER)).get("error"):
        raise FlametwinError(error)
    return next(version for version in study.registry.versions() if [version.name, version.version] == answer["model"])


def main() -> None:
    order = read_json(Path(ORDER))
    try:
        version = training.train(Workspace(order["study"], order["settings"]), order["model"], None, **order["options"])
        write_json(Path(ANSWER), {"model": [version.name, version.version]})
    except FlametwinError as error:
        write_json(Path(ANSWER), {"error": str(error)})


if __name__ == "__main__":
    main()
