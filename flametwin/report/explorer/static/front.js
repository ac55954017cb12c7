// The Pareto fronts. A click on a point moves the sliders to it.

import { Axes, blank, extent, line, padded, write } from "./chart.js";
import { $, label, number, withUnit } from "./text.js";

const COLOURS = ["#1f5fa8", "#d9730d", "#2a8a4a", "#8e4bb0", "#b3343c", "#6b5b45"];
const MARKS = { base: "■", chosen: "◆", verified: "★" };
const ROLES = { front: "on the front", base: "base case", chosen: "chosen, not verified", verified: "verified by the solver" };
const [WIDTH, HEIGHT] = [268, 240];
const REACH = 14; // pixels

export class Front {
  constructor(onChoice) {
    this.current = { conditions: new Map(), scalars: {} };
    $("front-x").onchange = $("front-y").onchange = () => this.#draw();
    $("front").onpointermove = (event) => this.#describe(this.#near(event));
    $("front").onclick = (event) => {
      const point = this.#near(event);
      if (point) onChoice(new Map(Object.entries(point.parameters)));
    };
  }

  show(stored) {
    if (JSON.stringify(stored) === JSON.stringify(this.stored)) return;
    this.stored = stored;
    $("pareto").hidden = !stored;
    if (!stored) return;
    $("front-note").textContent = stored.note;
    $("front").hidden = $("objectives").hidden = !stored.points.length;
    if (!stored.points.length) return;
    const names = [...stored.objectives, ...Object.keys(stored.points[0].parameters)];
    const defaults = stored.objectives.length > 1 ? [0, 1] : [1, 0];
    ["front-x", "front-y"].forEach((id, index) => {
      $(id).replaceChildren(...names.map((name) => new Option(name, name)));
      $(id).selectedIndex = defaults[index];
    });
    const roles = Object.keys(MARKS).filter((role) => stored.points.some((point) => point.role === role));
    const key = [...roles.map((role) => `${MARKS[role]}\u00a0${ROLES[role]}`), "○\u00a0the sliders"].join("; ");
    $("front-note").textContent = `Click a point to go there. ${key}. ${stored.note}`;
    this.#draw();
  }

  /** Show where the sliders stand: `conditions` is a Map, and `scalars` a frame's. */
  mark(conditions, scalars) {
    this.current = { conditions, scalars };
    if (this.stored?.points.length) this.#draw();
  }

  get #names() {
    return [$("front-x").value, $("front-y").value];
  }

  #draw() {
    const { points, labels, units } = this.stored;
    const legend = labels.some(Boolean) ? labels : [];
    const pen = blank($("front"), WIDTH, HEIGHT + 15 * legend.length, "#f6f7f9");
    const places = points.map((point) => this.#place(point));
    const window = [0, 1].flatMap((axis) => padded(extent(places.map((place) => place[axis])), 0.1));
    this.axes = new Axes({ x: 54, y: 6, width: WIDTH - 66, height: HEIGHT - 52 }, window);
    this.axes.draw(pen, ...this.#names.map((name) => label(name, units[name])), 11);
    for (const point of points.toSorted((a, b) => (a.role !== "front") - (b.role !== "front"))) {
      const [x, y] = this.axes.toPixel(...this.#place(point));
      pen.fillStyle = COLOURS[point.front % COLOURS.length];
      if (point.role === "front") {
        pen.beginPath();
        pen.arc(x, y, 2, 0, 2 * Math.PI);
        pen.fill();
      } else {
        write(pen, MARKS[point.role], x, y, { size: 18 });
        write(pen, MARKS[point.role], x, y, { size: 12, colour: pen.fillStyle });
      }
    }
    legend.forEach((text, index) => {
      write(pen, `● ${text}`, 54, HEIGHT + 6 + 15 * index, { align: "left", size: 12, colour: COLOURS[index % COLOURS.length] });
    });
    this.#ring(pen);
  }

  /** A field statistic is no scalar of the twin, so its value is known only at the stored points. */
  #ring(pen) {
    const { conditions, scalars } = this.current;
    const same = this.stored.points.find(({ parameters }) =>
      Object.entries(parameters).every(([name, value]) => conditions.get(name) === value),
    );
    const place = this.#names.map((name) => scalars[name]?.[0] ?? conditions.get(name) ?? same?.values[name]);
    const [x, y] = this.axes.toPixel(...place);
    if (!this.axes.toShares(x, y).every((share) => share >= 0 && share <= 1)) return;
    const circle = Array.from({ length: 25 }, (_, step) => (step * Math.PI) / 12);
    line(pen, circle.map((angle) => [x + 9 * Math.cos(angle), y + 9 * Math.sin(angle)]), "firebrick", 2);
  }

  #place(point) {
    return this.#names.map((name) => point.values[name] ?? point.parameters[name]);
  }

  /** The nearest point within reach. A marked one wins over the plain ones that it hides. */
  #near({ offsetX, offsetY }) {
    let [nearest, least] = [null, REACH];
    for (const point of this.stored.points) {
      const [x, y] = this.axes.toPixel(...this.#place(point));
      const distance = Math.hypot(x - offsetX, y - offsetY) - (point.role === "front" ? 0 : 4);
      if (distance < least) [nearest, least] = [point, distance];
    }
    return nearest;
  }

  #describe(point) {
    const { objectives, units } = this.stored;
    const told = (name) => {
      const interval = point.role === "verified" ? "" : ` (${number(point.lower[name])} to ${number(point.upper[name])})`;
      return `${name} = ${withUnit(number(point.values[name]), units[name])}${interval}`;
    };
    $("front").title = point ? [ROLES[point.role], ...objectives.map(told)].join("\n") : "";
  }
}
