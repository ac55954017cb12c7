// Axes on a canvas, for the field and for the Pareto front.

import { figuresFor, number } from "./text.js";

export const INK = "#1d2228";
export const GREY = "#59626c";
export const BLUE = "#1f5fa8";

/** A blank canvas of so many CSS pixels, sharp on any screen. */
export function blank(canvas, width, height, ground = "white") {
  const size = [width, height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== size[0] || canvas.height !== size[1]) {
    [canvas.width, canvas.height] = size;
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  }
  const pen = canvas.getContext("2d", { alpha: false });
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.fillStyle = ground;
  pen.fillRect(0, 0, width + 1, height + 1);
  return pen;
}

export function write(pen, text, x, y, { align = "center", upright = false, size = 13, weight = "", colour = INK, most } = {}) {
  pen.save();
  pen.translate(x, y);
  if (upright) pen.rotate(-Math.PI / 2);
  Object.assign(pen, { font: `${weight} ${size}px system-ui, sans-serif`, textAlign: align, textBaseline: "middle", fillStyle: colour });
  pen.fillText(text, 0, 0, most);
  pen.restore();
}

export function trace(pen, points) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
}

export function line(pen, points, colour = INK, width = 1) {
  trace(pen, points);
  Object.assign(pen, { strokeStyle: colour, lineWidth: width });
  pen.stroke();
}

/** A round step that cuts `span` into at most `count` parts. */
export function roundStep(span, count) {
  const power = 10 ** Math.floor(Math.log10(span / count));
  return power * [1, 2, 5, 10].find((factor) => factor * power * count >= span * (1 - 1e-9));
}

/** [value, text] at round values, of which there are at least two. */
export function ticks(low, high, count) {
  const step = roundStep(high - low, Math.max(count, 2.5));
  const first = Math.ceil(low / step - 1e-3);
  const length = Math.floor(high / step + 1e-3) - first + 1;
  if (length < 2) return ticks(low, high, Math.max(count, 2.5) * 1.5);
  return Array.from({ length }, (_, index) => {
    const value = (first + index) * step;
    return [value, number(value, figuresFor(value, step))];
  });
}

/** The least and the greatest of some arrays, without their gaps. */
export function extent(...arrays) {
  let [low, high] = [Infinity, -Infinity];
  for (const values of arrays) {
    for (let index = 0; index < values.length; index++) {
      const value = values[index] ?? NaN;
      if (value < low) low = value;
      if (value > high) high = value;
    }
  }
  return low <= high ? [low, high] : [0, 0];
}

/** A range that is not empty, with a `share` of itself added at each end. */
export function padded([low, high], share = 0) {
  const margin = high > low ? share * (high - low) : Math.abs(low) / 100 || 1;
  return [low - margin, high + margin];
}

/** A box of pixels {x, y, width, height} that shows a window [left, right, bottom, top] of values. */
export class Axes {
  constructor(box, window) {
    Object.assign(this, box, { window });
  }

  toPixel(across, up) {
    const [left, right, bottom, top] = this.window;
    return [this.x + ((across - left) / (right - left)) * this.width, this.y + ((top - up) / (top - bottom)) * this.height];
  }

  /** How far across and down the box a pixel is, from 0 to 1. */
  toShares(x, y) {
    return [(x - this.x) / this.width, (y - this.y) / this.height];
  }

  toValues([across, down]) {
    const [left, right, bottom, top] = this.window;
    return [left + across * (right - left), top - down * (top - bottom)];
  }

  draw(pen, acrossLabel, upLabel, size = 13) {
    const [left, right, bottom, top] = this.window;
    const foot = this.y + this.height;
    let taken = -Infinity;
    for (const [value, text] of ticks(left, right, this.width / 65)) {
      const [x] = this.toPixel(value, 0);
      line(pen, [[x, foot], [x, foot + 5]]);
      const half = 0.3 * size * text.length + 3;
      if (x - half < taken) continue;
      write(pen, text, x, foot + 15, { size });
      taken = x + half;
    }
    const marks = ticks(bottom, top, this.height / 40);
    for (const [value, text] of marks) {
      const [, y] = this.toPixel(0, value);
      line(pen, [[this.x - 5, y], [this.x, y]]);
      write(pen, text, this.x - 8, y, { align: "right", size });
    }
    pen.strokeRect(this.x - 0.5, this.y - 0.5, this.width + 1, this.height + 1);
    const gap = 22 + 0.6 * size * Math.max(...marks.map(([, text]) => text.length));
    write(pen, acrossLabel, this.x + this.width / 2, foot + 34, { size, most: this.width + 30 });
    write(pen, upLabel, Math.max(this.x - gap, 8), this.y + this.height / 2, { upright: true, size, most: this.height + 30 });
  }
}
