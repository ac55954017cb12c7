"""What a scheduled campaign asks for."""

from flametwin.errors import FlametwinError
from flametwin.limits import MAX_CASES
from flametwin.storage.workspace import Workspace


def total_after(study: Workspace, fidelity: str | None, more: int, most: int | None) -> int:
    """The total that is `more` beyond the finished cases, up to `most`. What is left unfinished counts towards it."""
    if more < 1:
        raise FlametwinError(f"{more} more cases were asked for; ask for 1 or more")
    cases = study.ledger.cases(study.fidelities(fidelity)[0])
    finished = sum(case.state not in ("pending", "running", "cancelled") for case in cases)
    return max(len(cases), min(finished + more, MAX_CASES if most is None else most))
