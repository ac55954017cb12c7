"""Tasks that plan and solve cases."""

from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE

from flametwin.campaign import audit, plan, trial
from flametwin.campaign.driver import Campaign
from flametwin.campaign.judge import log_tail
from flametwin.campaign.retries import MAX_ATTEMPTS
from flametwin.campaign.setup import Setup
from flametwin.launchers import Launchers
from flametwin.storage.cases import Case
from flametwin.storage.workspace import Workspace
from flametwin.tasks import artifacts


class AttemptFailed(Exception):
    """The case is to have another attempt, which Prefect records as a retry."""


class CaseFailed(Exception):
    """The case is out of attempts. The campaign goes on."""


@task(name="choose conditions", task_run_name="choose conditions", cache_policy=NO_CACHE, persist_result=False)
def choose_conditions(study: Workspace, cases: int | None, fidelity: str | None) -> None:
    totals = plan.wanted(study, cases, fidelity)
    plan.commit(study, totals)
    get_run_logger().info("Cases wanted, by fidelity: %s", totals)


@task(name="screen plant log", task_run_name="screen plant log", cache_policy=NO_CACHE, persist_result=False)
def screen_plant_log(study: Workspace) -> None:
    artifacts.screening(study, plan.screening(study))


@task(name="short trial", task_run_name="short trial {setup.name}", cache_policy=NO_CACHE, persist_result=False)
def short_trial(setup: Setup, launchers: Launchers) -> None:
    trial.try_short_case(setup, launchers)


def _wants_another(_task: Any, _run: Any, state: Any) -> bool:
    return isinstance(state.data, AttemptFailed)


@task(
    name="solve case",
    task_run_name="{case.fidelity} {case.id}",
    retries=MAX_ATTEMPTS,
    retry_condition_fn=_wants_another,
    cache_policy=NO_CACHE,
    persist_result=False,
)
def solve_case(campaign: Campaign, case: Case) -> None:
    """One task run for each case, and one try of it for each attempt."""
    log = get_run_logger()
    log.info(
        "%s case: %s",
        case.role,
        ", ".join(f"{name} = {value:.6g}" for name, value in case.parameters.items()),
    )
    case = campaign.advance(case, lambda job: log.info("In the queue as job %s", job))
    if case.attempts and (last := case.attempts[-1]).outcome:
        folder = campaign.study.ledger.attempt_folder(case)
        logs = [folder / name for name in campaign.setups[case.fidelity].solver.solver_logs()]
        log.info(
            "Attempt %d, job %s, %s start: %s after %d iterations and %.1f core-seconds. %s\n%s",
            *(
                last.number,
                last.job,
                last.start,
                last.outcome,
                last.iterations,
                last.core_seconds,
                last.reason,
            ),
            log_tail(logs[-1], 12) if logs[-1].exists() else "",
        )
    if case.state == "pending":
        raise AttemptFailed(case.reason)
    if case.state != "stored":
        raise CaseFailed(case.reason)


@task(name="audit start", task_run_name="audit {case.fidelity} {case.id}", cache_policy=NO_CACHE, persist_result=False)
def audit_start(campaign: Campaign, case: Case) -> dict[str, Any]:
    entry = audit.solve_again(campaign, case)
    get_run_logger().info("Solved again from a predicted start: %s", entry)
    return entry
