"""The settings that say how a case is solved."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from flametwin.limits import MAX_CASES
from flametwin.schema import Command, Name, Section, Value
from flametwin.study.fluent import Fluent
from flametwin.study.launching import Resources


class Commands(Section):
    """What runs in an OpenFOAM case folder, in this order. No shell reads them."""

    mesh: list[Command] = Field([], description="Serial steps that make the mesh and set fields.")
    decompose: list[Command] = Field(["decomposePar"], description="Run only when `cores` is above 1.")
    solve: list[Command] = Field([], description="Solvers, each of which must converge; run under MPI.")
    after: list[Command] = Field([], description="Steps on the converged result; run under MPI.")


class Fidelity(Section):
    """One way to solve a condition. List them from the cheapest to the best."""

    solver: Literal["mock", "openfoam", "fluent"] = Field(description="The program that solves it.")
    template: str = Field(description="The case template's folder, relative to the study.")
    cases: int = Field(32, ge=0, le=MAX_CASES, description="How many cases, unless `--cases` says.")
    commands: Commands = Commands()
    fluent: Fluent = Fluent()
    job: Resources = Resources()
    physics: dict[Name, Value] = Field({}, description="Placeholders that are part of the revision.")
    numerics: dict[Name, Value] = Field({}, description="Placeholders that are not: caps, tolerances.")
    safer: dict[Name, Value] = Field({}, description="Replaces `numerics` when a diverged case is retried.")
    extra_fields: list[Name] = Field([], description="Fields that only this fidelity has.")
    cores: PositiveInt = Field(1, description="MPI ranks for each case, and the tasks that its job asks for.")
    mpirun: Command = Field("mpirun", description="What starts the ranks; it is given `-n` and their number.")
    time_limit_hours: PositiveFloat = Field(48, description="The wall time of each job.")
    save_every_minutes: PositiveFloat = Field(
        30, description="OpenFOAM saves its work this often, and at least eight times within the time limit."
    )
    memory_limit_gb: PositiveFloat | None = Field(
        None, description="Address space for each process; by default a local job gets the machine's memory."
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.solver == "openfoam" and not self.commands.solve:
            raise ValueError('commands.solve is empty; name the solver, as in solve = ["simpleFoam"]')
        for name in self.safer.keys() - self.numerics.keys():
            raise ValueError(f"safer.{name} is not in numerics; give its usual value there")
        return self


class Starts(Section):
    """What a case starts from. Test cases always start cold."""

    predicted: bool = Field(True, description="Start from the state that finished cases predict.")
    first_wave: PositiveInt = Field(
        4, description="Training cases that run at once, until more than that many are stored to start from."
    )
    audit_cases: int = Field(3, ge=1, description="The most test cases that an audit solves again.")
    audit_limit: PositiveFloat = Field(
        0.05, description="The largest error of those against their cold solves, in the primary field."
    )
