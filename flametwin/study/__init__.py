"""study.toml as validated types."""

import tomllib
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from flametwin.errors import FlametwinError
from flametwin.expressions import Expression
from flametwin.limits import MAX_PARAMETERS
from flametwin.names import RESERVED
from flametwin.sampling.plant.settings import Plant
from flametwin.schema import Label, Name, Section, explain, require_known
from flametwin.study.conditions import Constraints, Parameter, Rounds, Sampling
from flametwin.study.launching import Launching
from flametwin.study.optimize import Optimize
from flametwin.study.results import Extraction, Gate, Grid, Models, Plane, Scalar, Storage
from flametwin.study.sensors import Sensors
from flametwin.study.serve import Serve
from flametwin.study.solving import Fidelity, Starts

if TYPE_CHECKING:
    from flametwin.space import Space

__all__ = [
    "Extraction",
    "Fidelity",
    "Gate",
    "Grid",
    "Launching",
    "Plane",
    "Sampling",
    "Scalar",
    "Settings",
    "parse_settings",
    "read_settings",
    "settings_text",
]


class Settings(Section):
    """The whole of study.toml."""

    name: str = Field(min_length=1, description="Shown in reports and in Prefect.")
    parameters: Annotated[dict[Name, Parameter], Field(min_length=1, max_length=MAX_PARAMETERS)]
    constraints: Constraints = Constraints()
    sampling: Sampling = Sampling()
    fidelities: Annotated[dict[Label, Fidelity], Field(min_length=1)]
    extractions: Annotated[dict[Label, Extraction], Field(min_length=1)]
    scalars: dict[Name, Scalar] = Field({})
    names: dict[str, str] = Field({}, description='A solver\'s own names for fields, as `Tgas = "T [C]"`.')
    plant: Plant | None = None
    gate: Gate = Gate()
    launcher: Launching = Launching()
    starts: Starts = Starts()
    storage: Storage = Storage()
    models: Models = Models()
    rounds: Rounds = Rounds()
    serve: Serve = Serve()
    optimize: Optimize = Optimize()
    sensors: Sensors = Sensors()

    @cached_property
    def space(self) -> "Space":
        from flametwin.space import Space

        values = self.parameters.values()
        return Space(
            names=list(self.parameters),
            lower=[p.range[0] for p in values],
            upper=[p.range[1] for p in values],
            units=[p.unit for p in values],
            base=[p.base_value for p in values],
            shares=self.constraints.shares,
            inequalities=self.constraints.inequalities,
        )

    @property
    def learnt_extraction(self) -> str:
        return self.models.extraction or next(iter(self.extractions))

    def extractions_at(self, fidelity: str) -> dict[str, Extraction]:
        """A fidelity's extractions, with its extra fields added."""
        extra = self.fidelities[fidelity].extra_fields
        return {
            name: item.model_copy(update={"fields": list(dict.fromkeys(item.fields + extra)), "fidelities": None})
            for name, item in self.extractions.items()
            if fidelity in (item.fidelities or [fidelity])
        }

    def scalars_at(self, fidelity: str) -> dict[str, Scalar]:
        return {name: item for name, item in self.scalars.items() if fidelity in (item.fidelities or [fidelity])}

    @model_validator(mode="after")
    def _references(self) -> Self:
        for rule in self.constraints.inequalities:
            require_known("constraints.inequalities", Expression(rule).names, self.parameters)
        require_known("gate.mass_source", Expression(self.gate.mass_source).names, self.parameters)
        if self.plant:
            self.plant.check_names(self.parameters, self.scalars)
        elif self.sampling.method == "dcs":
            raise ValueError('sampling.method is "dcs"; add a [plant] table that names the log and its tags')
        shared = [name for group in self.constraints.shares for name in group]
        require_known("constraints.shares", shared, self.parameters)
        if len(shared) != len(set(shared)):
            raise ValueError("constraints.shares names a parameter twice; put each in one group")
        for table in ("extractions", "scalars"):
            for name, item in getattr(self, table).items():
                require_known(f"{table}.{name}.fidelities", item.fidelities or [], self.fidelities)
        if self.models.extraction:
            require_known("models.extraction", [self.models.extraction], self.extractions)
        for fidelity, spec in self.fidelities.items():
            self._check_names(fidelity)
            self.fidelities[fidelity] = spec.model_copy(update={"job": (job := self.launcher.filled(spec.job))})
            if job.nodes > spec.cores:
                raise ValueError(f"fidelity {fidelity} has {spec.cores} cores for {job.nodes} nodes; lower job.nodes")
        for section in (self.serve, self.optimize, self.sensors):
            section.check_names(self)
        return self

    def _check_names(self, fidelity: str) -> None:
        extractions, scalars = self.extractions_at(fidelity), self.scalars_at(fidelity)
        if not extractions:
            raise ValueError(f"nothing is extracted at fidelity {fidelity}; add it to an extraction's fidelities")
        fields = {name for item in extractions.values() for name in item.fields}
        for name in sorted(RESERVED & {*fields, *scalars} | fields & scalars.keys()):
            raise ValueError(f"the name {name!r} is taken; call the field or scalar something else")
        for name in sorted(self.parameters.keys() & {"case", *"xyz", *fields}):
            raise ValueError(f"parameters.{name} has the name of a field or an axis; call it something else")
        spec = self.fidelities[fidelity]
        placeholders = ["cores", *self.parameters, *spec.physics, *spec.numerics]
        for name in placeholders:
            if placeholders.count(name) > 1:
                raise ValueError(f"fidelities.{fidelity} has two placeholders called {name!r}; rename one")
        known: dict[str, Any] = dict(self.parameters)
        for name, scalar in scalars.items():
            if name in self.parameters:
                raise ValueError(f"scalars.{name} has a parameter's name; call it something else")
            if scalar.formula:
                require_known(f"scalars.{name}.formula", Expression(scalar.formula).names, known)
            known[name] = scalar


def settings_text(folder: Path) -> str:
    path = folder / "study.toml"
    if not path.is_file():
        raise FlametwinError(f"{folder} has no study.toml; name a study's folder, or make one with `flametwin init`")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FlametwinError("study.toml is not UTF-8 text; save it again as UTF-8") from error


def read_settings(folder: Path) -> Settings:
    return parse_settings(settings_text(folder))


def parse_settings(text: str) -> Settings:
    try:
        return Settings.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise FlametwinError(f"study.toml: {error}; correct that line") from error
    except ValidationError as error:
        raise FlametwinError(f"study.toml: {explain(error, Settings)}") from error
