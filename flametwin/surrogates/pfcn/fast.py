"""The fast preset: a narrow network on a coarser grid, a learned shift, and a last layer that is solved."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from flametwin.surrogates.basis import decompose
from flametwin.surrogates.cases import Cases, Indices, Values
from flametwin.surrogates.model import Estimate, Training
from flametwin.surrogates.neural.loop import Stage, descend
from flametwin.surrogates.neural.runtime import tensor
from flametwin.surrogates.pfcn.field import Field, Fitted, Solved, extremes
from flametwin.surrogates.pfcn.learner import Learner, Trained, coordinates
from flametwin.surrogates.pfcn.network import Layout
from flametwin.surrogates.pfcn.options import PfcnOptions
from flametwin.surrogates.pfcn.shift import Shift
from flametwin.surrogates.reduced import FULL_EFFORT, Reduced

PARAMETER_WIDTHS = (32, 32)
COORDINATE_WIDTHS = (16, 16)
CHANNELS, LAST = 16, 8
MODES = 4  # POD modes that join the coordinates
SOLVED_MODES = 128
FUSED_NODES = 1500  # the most that the residual block works on
KNOTS = 100
BATCH, EPOCHS, PATIENCE = 4, 40, 20
STEPS, SHIFT_STEPS = 12, 36  # in an epoch, however many the cases
RATE, WEIGHT_DECAY = 1e-2, 1e-5
SHIFT_RATES = {"moves": 3e-3, "template": 0.15, "slopes": 0.06}
SMOOTHING = 300  # the weight of the shift's roughness, beside an error of one for the mean field
GENTLE = 0.3  # of their rates, for weights that an earlier stage has trained
TINY = 1e-300
MOST_NODES = 1_000_000


def train(training: Training, field: str, kept: Indices, held: Indices, options: PfcnOptions) -> Fitted:
    """Fit the cases `kept`, judge the network by the cases `held`, then go on with them all."""
    cases, epochs, rows = training.cases, options.epochs or EPOCHS, np.arange(len(training.cases))
    conditions, values = cases.conditions, cases.values(field)
    learner = _start(cases, field, kept, options.plain, training.seed)
    direct = Reduced.fit(conditions, values, cases.weights, SOLVED_MODES, FULL_EFFORT)
    baseline = direct.left_out().mean - values

    def run(stage: Stage, **more: Any) -> None:
        descend(replace(stage, label=f"pfcn: {field}, {stage.label}", seconds=options.seconds, **more), training)

    def solve(network: Trained) -> tuple[Reduced, Values]:
        """The layer that makes up what the network lacks, and each case's error when it is left out of that."""
        lack = values - network(conditions)
        rest = Reduced.fit(
            conditions, network.carry(conditions, lack, back=True), cases.weights, SOLVED_MODES, FULL_EFFORT
        )
        return rest, network.carry(conditions, rest.left_out().mean) - lack

    def product(a: Values, b: Values) -> float:
        return float(np.sum((a * b) @ cases.weights)) + TINY

    run(_cycle("shift", learner, kept, epochs, shift=1, network=0))
    stage = _cycle("network", learner, kept, epochs, shift=GENTLE, network=1)
    run(stage, validate=lambda: learner.validate(held), patience=PATIENCE)
    change = solve(learner.trained())[1][held] - baseline[held]
    share = float(np.clip(-product(change, baseline[held]) / product(change, change), 0, 1))
    unseen = baseline[held] + share * change

    run(_cycle("all cases", learner, rows, (epochs + 1) // 2, shift=GENTLE, network=GENTLE))
    network = learner.trained()
    rest, errors = solve(network)
    errors = baseline + share * (errors - baseline)
    # The network has now seen every case. How far that flatters it shows on those that it had not.
    errors *= max(1, math.sqrt(product(unseen, unseen) / product(errors[held], errors[held])))
    validation = Estimate(values + errors, direct.regression.left_out_scale)
    return Fitted(Field(network, Solved(rest, direct, share)), rows, validation, extremes(validation))


def _start(cases: Cases, field: str, kept: Indices, plain: bool, seed: int) -> Learner:
    """A network that gives the mean field, with that field and the first POD modes among its coordinates."""
    basis, coefficients = decompose(cases.values(field)[kept], cases.weights, MODES)
    maps, grid = np.vstack([coordinates(cases), basis.mean, basis.modes]), list(cases.grid_shape or ())
    spacing = math.sqrt(cases.nodes / KNOTS)
    layout = Layout(
        grid=grid,
        parameter_widths=[cases.conditions.shape[1], *PARAMETER_WIDTHS],
        coordinate_widths=[len(maps), *COORDINATE_WIDTHS],
        channels=CHANNELS,
        last=LAST,
        stride=next(s for s in itertools.count(1) if math.prod(-(-n // s) for n in grid) <= FUSED_NODES),
        knots=[min(size, max(2, round(size / spacing))) for size in grid],
        plain=plain,
    )
    spread = float(np.sqrt(np.sum(coefficients**2) / len(kept))) or float(cases.values(field).std())
    learner = Learner(cases, field, layout, maps, spread, seed)
    network = learner.network
    with torch.no_grad():
        network.get_parameter("shift.template").copy_(tensor(learner.output.scale(basis.mean)))
        for values in network.output.parameters():
            values.zero_()
    return learner


def _cycle(label: str, learner: Learner, rows: Indices, epochs: int, shift: float, network: float) -> Stage:
    """One rise and fall of AdamW's rates, times `shift` and `network`. With no `network`, only the shift runs."""
    whole, moving = learner.network, cast(Shift, learner.network.shift)
    groups = [{"params": [values], "lr": shift * SHIFT_RATES[name]} for name, values in moving.named_parameters()]
    others = [values for name, values in whole.named_parameters() if not name.startswith("shift.")]
    groups.append({"params": others, "lr": network * RATE, "weight_decay": WEIGHT_DECAY})
    optimizer = torch.optim.AdamW(groups, weight_decay=0, foreach=True)
    part, steps = (whole, STEPS) if network else (moving, SHIFT_STEPS)

    def rate(epoch: int) -> float:
        return min(1, (epoch + 1) / (0.1 * epochs)) * (1 + math.cos(math.pi * epoch / epochs)) / 2

    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)

    def losses(rng: np.random.Generator) -> Iterator[Tensor]:
        # The statistics of four cases are noisy, so batch norm soon settles on their running means.
        whole.train(network == 1 and scheduler.last_epoch < epochs / 2)
        shuffles = [rng.permutation(rows) for _ in range(math.ceil(steps * BATCH / len(rows)))]
        for batch in np.concatenate(shuffles)[: steps * BATCH].reshape(steps, BATCH):
            yield learner.loss(part, batch) + SMOOTHING * moving.roughness()

    return Stage(label, whole, optimizer, losses, epochs, scheduler)
