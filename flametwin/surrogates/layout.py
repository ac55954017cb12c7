"""Where a twin's sensors are, and what they read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from flametwin.errors import FlametwinError, suggest
from flametwin.space import Array
from flametwin.surrogates.ensemble import Ensemble
from flametwin.surrogates.quantity import Quantity

MOST_SENSORS = 200
THERMOCOUPLE_NOISE = 5.0  # K
NOISE_SHARE = 0.05  # of a field's spread between cases


@dataclass(frozen=True)
class Layout:
    """For each sensor: its name, position (axis,), the field that it reads, and a reading's standard deviation.

    `learnt` marks the sensors that the model itself was trained to read.
    """

    names: list[str]
    positions: Array
    fields: list[str]
    noise: Array
    learnt: bool = False

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def of(
        cls,
        ensemble: Ensemble,
        quantities: Mapping[str, Quantity],
        positions: Array,
        fields: str | Sequence[str],
        noise: Any,
        names: Sequence[str] | None = None,
    ) -> Self:
        """Checked, with one value of `fields` or `noise` standing for all, and the usual noise for None."""
        count = len(positions)
        if count > MOST_SENSORS:
            raise FlametwinError(f"there are {count} sensors, and the limit is {MOST_SENSORS}; give fewer")
        fields = [fields] * count if isinstance(fields, str) else list(fields)
        noise = list(noise) if np.ndim(noise) else [noise] * count
        names = numbered(count) if names is None else list(names)
        if {len(fields), len(noise), len(set(names))} != {count}:
            raise FlametwinError(f"there are {count} sensors; give each one field, one noise and a name of its own")
        known = [name for name in ensemble.outputs if quantities[name].is_field]
        for field in set(fields) - set(known):
            raise FlametwinError(f"sensors read {field!r}, which is no field that varies; {suggest(field, known)}")
        for index, (field, given) in enumerate(zip(fields, noise, strict=True)):
            if given is None:
                spread = np.sqrt(ensemble.outputs[field].anomalies.energy.sum())
                noise[index] = THERMOCOUPLE_NOISE if quantities[field].unit == "K" else NOISE_SHARE * spread
            elif not isinstance(given, int | float | np.number) or not 0 < float(given) < np.inf:
                raise FlametwinError(f"the noise of sensor {names[index]} is {given!r}; give a number above zero")
        return cls(names, positions, fields, np.array(noise, float))

    def in_order(self, readings: Any) -> Any:
        """Readings by name, as in a DataFrame, as a column for each sensor. A sensor left out is missing."""
        if not hasattr(readings, "keys"):
            return readings
        for name in readings.keys() - set(self.names) if isinstance(readings, Mapping) else ():
            raise FlametwinError(f"there is no sensor {name!r}; {suggest(str(name), self.names)}")
        if not any(name in readings for name in self.names):
            raise FlametwinError(f"the readings name no sensor; call them {', '.join(self.names)}, or give an array")
        columns = [np.atleast_1d(readings.get(name, np.nan)) for name in self.names]
        if len({len(column) for column in columns} - {1}) > 1:
            raise FlametwinError("the sensors have different numbers of readings; give each one, or as many")
        return np.column_stack(np.broadcast_arrays(*columns))


def numbered(count: int) -> list[str]:
    return [f"S{number + 1}" for number in range(count)]
