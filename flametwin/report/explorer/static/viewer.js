// The controls that choose what is seen, and all that is shown of a frame.

import { extent } from "./chart.js";
import { Figure, arrange, scaleOf } from "./figure.js";
import { $, clamp, element, figuresFor, label, number, withUnit } from "./text.js";

const XYZ = "xyz";

export class Viewer {
  /** `onChange` is called when another frame is needed. */
  constructor(colours, onChange) {
    this.figure = new Figure($("figure"), $("picture"), colours);
    this.onChange = onChange;
    this.stage = [$("stage").clientWidth, $("stage").clientHeight];
    $("field").onchange = $("mode").onchange = () => {
      $("least").value = $("most").value = "";
      onChange();
    };
    for (const id of ["position", "true-shape", "fit", "least", "most"]) $(id).oninput = onChange;
    $("axis").onchange = () => {
      this.#lookAlong(Number($("axis").value));
      onChange();
    };
    $("turned").oninput = () => {
      this.#turn($("turned").checked);
      onChange();
    };
    $("save").onclick = () => {
      const notes = this.model.parameters.map(({ name, unit }, index) => withUnit(`${name} = ${number(this.conditions[index], 6)}`, unit));
      element("a", { href: this.figure.withNotes(notes), download: `${$("field").value} ${$("mode").value}.png` }).click();
    };
    new ResizeObserver(([{ contentRect }]) => {
      this.stage = [Math.floor(contentRect.width), Math.floor(contentRect.height)];
      onChange();
    }).observe($("stage"));
    this.#followPointer($("figure"));
  }

  setModel(model) {
    const [earlier, field] = [this.model?.mesh, $("field").value];
    const { mesh } = (this.model = model);
    $("field").replaceChildren(...model.fields.map(({ name }) => new Option(name, name, false, name === field)));
    $("turnable").hidden = mesh.kind === "line";
    $("slicing").hidden = mesh.axes.length < 3;
    $("slice-name").textContent = mesh.kind === "volume" ? "Slice at" : "Cut away above";
    $("results").hidden = !model.scalars.length;
    this.scalars = model.scalars.map(() => [element("b"), element("div", { className: "note" })]);
    $("scalars").replaceChildren(
      ...model.scalars.map(({ name, unit }, index) => {
        const [value, detail] = this.scalars[index];
        return element("div", { className: "scalar" }, value, name, " ", element("span", { className: "note" }, unit), detail);
      }),
    );
    if (JSON.stringify(earlier) !== JSON.stringify(mesh)) this.#lookAlong(mesh.axis);
  }

  /** What the controls ask of the server, and the `layout` in which the answer is to be drawn. */
  read() {
    const { mesh } = this.model;
    const isLine = mesh.kind === "line";
    const whole = this.shown.flatMap((axis) => mesh.bounds[axis]);
    const window = this.zoom ?? (isLine ? [whole[0], whole[1] + (whole[0] === whole[1]), 0, 1] : whole);
    const layout = arrange(this.stage, window, isLine, $("true-shape").checked);
    const position = clamp($("position").valueAsNumber, ...mesh.bounds[this.axis]);
    $("slender").hidden = layout.stretch === 1 && !$("true-shape").checked;
    if (!$("slicing").hidden) $("place").value = this.#place(this.axis, position);
    const view = { axis: this.axis, position, window, size: [layout.box.width, layout.box.height], turned: $("turned").checked };
    return { view, layout, field: $("field").value, mode: $("mode").value };
  }

  draw(frame, { view, layout, field, mode }, conditions) {
    this.conditions = conditions;
    const { mesh, base, mock, fields } = this.model;
    const typed = (id) => ($(id).value === "" ? null : $(id).valueAsNumber);
    this.scale = scaleOf(frame, { mode, fit: $("fit").checked, least: typed("least"), most: typed("most") });
    this.unit = fields.find(({ name }) => name === field).unit;
    this.symbol = { value: field, uncertainty: `± ${field}`, difference: `Δ${field}` }[mode];
    const titles = {
      value: frame.lower ? `${field}, with its 90 % interval` : field,
      uncertainty: `Uncertainty of ${field}: half of its 90 % interval`,
      difference: `${field} minus that of ${base}`,
    };
    const stamps = [mock && "MOCK DATA", frame.extrapolated && "EXTRAPOLATED: neither values nor intervals can be trusted"];
    this.figure.draw(frame, layout, view.window, this.scale, mode, {
      title: titles[mode],
      subtitle: this.#notes(frame, view, layout, mode),
      stamp: stamps.filter(Boolean).join(" · "),
      across: label(XYZ[this.shown[0]], mesh.unit),
      up: label(XYZ[this.shown[1]], mesh.unit),
      scale: label(this.symbol, this.unit),
    });
    const places = frame.extremes.map(({ value, at }, index) => {
      const place = mesh.axes.map((axis) => this.#coordinate(axis, at[axis])).join(", ");
      return `${index ? "greatest" : "least"} ${this.#value(value)} at ${withUnit(`(${place})`, mesh.unit)}`;
    });
    $("extremes").textContent = places.length ? `In the whole domain: ${places.join(", ")}.` : "";
    this.#showScalars(frame);
    this.#showPointer();
  }

  #notes(frame, view, { stretch }, mode) {
    const { title, mesh } = this.model;
    const place = this.#place(view.axis, view.position);
    const [across, up] = this.shown.map((axis) => XYZ[axis]);
    const [least, most] = mesh.bounds[view.axis];
    const [low, high] = extent(frame.values);
    const tilted = mesh.kind === "plane" && most - least > 1e-3 * (view.window[1] - view.window[0]);
    const notes = [
      title,
      mesh.kind === "volume" && `slice at ${XYZ[view.axis]} = ${place}`,
      (mesh.kind === "surface" || tilted) && `seen along ${XYZ[view.axis]}`,
      mesh.kind === "surface" && view.position < most - 1e-6 * (most - least) && `cut away above ${place}`,
      stretch !== 1 && `${stretch > 1 ? up : across} stretched ${number(Math.max(stretch, 1 / stretch), 2)} times`,
      mesh.moves && mode === "difference" && "node by node, as the mesh moves",
      (low < this.scale[0] || high > this.scale[1]) && frame.values.length && "some values are off the scale",
      !frame.values.length && "nothing lies here",
    ];
    return notes.filter(Boolean).join(" · ");
  }

  #showScalars(frame) {
    this.model.scalars.forEach(({ name }, index) => {
      const [value, lower, upper] = frame.scalars[name];
      const figures = clamp(figuresFor(value, (upper - lower) / 10), 3, 7);
      const change = value - frame.base_scalars[name];
      const moved = change ? `${change > 0 ? "+" : ""}${number(change, 3)} from base` : "as at base";
      this.scalars[index][0].textContent = number(value, figures);
      this.scalars[index][1].textContent = `${number(lower, figures)} to ${number(upper, figures)} · ${moved}`;
    });
  }

  #showPointer() {
    const found = this.pointer && this.figure.axes && this.figure.probe(...this.pointer);
    const tip = $("pointer");
    tip.hidden = !found;
    if (!found) return;
    const place = found.at.map((value, index) => `${XYZ[this.shown[index]]} = ${this.#place(this.shown[index], value)}`);
    tip.value = `${Number.isNaN(found.value) ? "Solid" : `${this.symbol} = ${this.#value(found.value)}`}\n${place.join(", ")}`;
    const [x, y] = this.pointer;
    const left = Math.min(x + 14, this.stage[0] - tip.offsetWidth);
    Object.assign(tip.style, { left: `${left}px`, top: `${y - 46}px` });
  }

  #followPointer(canvas) {
    let start = null;
    canvas.onpointerdown = (event) => {
      start = this.pointer = [event.offsetX, event.offsetY];
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const [x, y] = (this.pointer = [event.offsetX, event.offsetY]);
      this.#showPointer();
      if (!start) return;
      const box = { left: Math.min(x, start[0]), top: Math.min(y, start[1]), width: x - start[0], height: y - start[1] };
      for (const [side, length] of Object.entries(box)) $("band").style[side] = `${Math.abs(length)}px`;
      $("band").hidden = false;
    };
    canvas.onpointerup = () => {
      if (start && this.figure.axes) this.#zoomTo(start, this.pointer);
      start = null;
      $("band").hidden = true;
    };
    canvas.onpointerleave = () => {
      this.pointer = null;
      this.#showPointer();
    };
    canvas.ondblclick = () => {
      this.zoom = null;
      this.onChange();
    };
  }

  #zoomTo(...corners) {
    const { axes } = this.figure;
    const [a, b] = corners.map((corner) => axes.toShares(...corner).map((share) => clamp(share, 0, 1)));
    const narrow = [axes.width, axes.height].map((length, index) => Math.abs(a[index] - b[index]) * length < 4);
    if (narrow[0] || (narrow[1] && !this.figure.frame.places)) return;
    const [from, to] = [a, b].map((shares) => axes.toValues(shares));
    const [across, up] = [0, 1].map((index) => [Math.min(from[index], to[index]), Math.max(from[index], to[index])]);
    this.zoom = [...across, ...(this.figure.frame.places ? [0, 1] : up)];
    this.onChange();
  }

  #lookAlong(axis) {
    const { mesh } = this.model;
    const [min, max] = mesh.bounds[axis];
    this.axis = axis;
    this.#turn(axis === 0 && mesh.axis === 2); // y stays upright
    $("axis").value = axis;
    Object.assign($("position"), { min, max, value: mesh.kind === "surface" ? max : (min + max) / 2 });
  }

  #turn(turned) {
    this.shown = this.model.mesh.axes.filter((axis) => axis !== this.axis);
    if (turned) this.shown.reverse();
    $("turned").checked = turned;
    this.zoom = null;
  }

  #coordinate(axis, value) {
    const [least, most] = this.model.mesh.bounds[axis];
    const step = (most - least) / 500;
    return number(Math.abs(value) < step / 100 ? 0 : value, figuresFor(value, step));
  }

  #place(axis, value) {
    return withUnit(this.#coordinate(axis, value), this.model.mesh.unit);
  }

  #value(value) {
    return withUnit(number(value, clamp(figuresFor(value, (this.scale[1] - this.scale[0]) / 1000), 3, 7)), this.unit);
  }
}
