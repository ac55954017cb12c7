// A slider and a number for each parameter. Moving a share moves the others, so that they still sum to one.

import { clamp, element, figuresFor } from "./text.js";

export class Sliders {
  /** `previous` are the sliders of an earlier model, whose values are kept. */
  constructor(container, model, onChange, previous) {
    this.parameters = model.parameters;
    this.onChange = onChange;
    const names = this.parameters.map(({ name }) => name);
    this.groups = model.shares.map((group) => group.map((name) => names.indexOf(name)));
    this.rows = this.parameters.map((parameter, index) => this.#row(parameter, index));
    container.replaceChildren(...this.rows.map(({ row }) => row));
    this.#take(previous?.named ?? new Map());
  }

  get named() {
    return new Map(this.parameters.map(({ name }, index) => [name, this.values[index]]));
  }

  /** Go to a Map of values. A parameter that is left out goes to its base. */
  set(named) {
    this.#take(named);
    this.onChange();
  }

  #take(named) {
    this.values = this.parameters.map(({ name, base }) => named.get(name) ?? base);
    this.anchor = null;
    this.#show();
  }

  #row({ name, lower, upper, unit, description }, index) {
    const limits = { min: lower, max: upper, step: "any", ariaLabel: name };
    const range = element("input", { type: "range", ...limits, disabled: lower === upper });
    const box = element("input", { type: "number", step: "any", ariaLabel: `Value of ${name}` });
    range.oninput = () => this.#move(index, clamp(this.#rounded(index, range.valueAsNumber), lower, upper));
    box.onchange = () => this.#move(index, box.value === "" ? this.values[index] : box.valueAsNumber);
    const title = element("span", {}, name, " ", element("span", { className: "note" }, unit));
    const note = element("span", { className: "note description" }, description);
    return { range, box, row: element("div", { className: "slider" }, title, box, note, range) };
  }

  #rounded(index, value, steps = 200) {
    const { lower, upper } = this.parameters[index];
    return Number(value.toPrecision(figuresFor(value, (upper - lower) / steps)));
  }

  #move(index, value) {
    // The others keep the proportions that they had before this slider was touched, so going back undoes a move.
    if (this.anchor?.index !== index) this.anchor = { index, values: this.values };
    this.values = [...this.anchor.values];
    this.values[index] = value;
    const group = this.groups.find((members) => members.includes(index));
    if (group) this.#shareOut(index, group.filter((member) => member !== index));
    this.#show();
    this.onChange();
  }

  #shareOut(moved, others) {
    const scaled = (factor) =>
      others.map((index) => {
        const { lower, upper } = this.parameters[index];
        return clamp(factor * Math.max(this.anchor.values[index], 1e-9), lower, upper);
      });
    const total = (factor) => scaled(factor).reduce((sum, share) => sum + share, 0);
    let [low, high] = [1e-12, 1e12];
    this.values[moved] = clamp(this.values[moved], 1 - total(high), 1 - total(0));
    for (let step = 0; step < 60; step++) {
      const factor = Math.sqrt(low * high);
      if (total(factor) < 1 - this.values[moved]) low = factor;
      else high = factor;
    }
    scaled(high).forEach((share, place) => (this.values[others[place]] = share));
  }

  #show() {
    this.rows.forEach(({ range, box }, index) => {
      const rounded = this.#rounded(index, this.values[index], 1000);
      range.value = this.values[index];
      if (box.valueAsNumber !== rounded) box.value = rounded;
    });
  }
}
