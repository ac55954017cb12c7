// The field with its axes, colour bar and captions, which are drawn again only when they change.

import { Axes, BLUE, GREY, blank, extent, line, padded, roundStep, ticks, trace, write } from "./chart.js";
import { clamp } from "./text.js";

const MOST_SLENDER = 8; // a longer domain is stretched across, so that its flame can be seen
const STRETCHED = 4;
const SOLID = 0xffd0d0d0;
const MARGIN = { left: 76, top: 62 };

/** Where a window goes on a stage: the `box` of its axes, and the `canvas` that also holds the rest. */
export function arrange(stage, window, isLine, trueShape) {
  const shape = (window[1] - window[0]) / (window[3] - window[2]);
  const slender = Math.max(shape, 1 / shape) > MOST_SLENDER;
  const aspect = isLine ? 1.8 : trueShape || !slender ? shape : clamp(shape, 1 / STRETCHED, STRETCHED);
  const barBelow = aspect > 2.5;
  const right = barBelow || isLine ? 30 : 120;
  const foot = barBelow ? 118 : 52;
  const room = [stage[0] - MARGIN.left - right, stage[1] - MARGIN.top - foot];
  const width = Math.max(Math.round(Math.min(room[0], room[1] * aspect)), 2);
  const height = Math.max(Math.round(width / aspect), 2);
  const x = MARGIN.left + Math.round((room[0] - width) / 2);
  const stretch = isLine ? 1 : shape / aspect;
  return { box: { x, y: MARGIN.top, width, height }, canvas: [stage[0], MARGIN.top + height + foot], barBelow, stretch };
}

/** The scale's ends. Unless the user sets them, they hold the whole picture, and stay put while it changes. */
export function scaleOf(frame, { mode, fit, least, most }) {
  let [low, high] = extent(frame.values, frame.lower ?? [], frame.upper ?? [], fit ? [] : frame.scale);
  if (mode === "difference") [low, high] = [-Math.max(-low, high), Math.max(-low, high)];
  [low, high] = mode === "uncertainty" && !high ? [0, 1] : padded([low, high]);
  const step = roundStep(high - low, mode === "value" ? 40 : 10);
  const rounded = [Math.floor(low / step) * step, Math.ceil(high / step) * step];
  const chosen = [least ?? rounded[0], most ?? rounded[1]];
  return chosen[0] < chosen[1] ? chosen : rounded;
}

export class Figure {
  /** The field's pixels go on `picture`, which lies over `canvas`. */
  constructor(canvas, picture, colours) {
    Object.assign(this, { canvas, picture, colours });
  }

  /** `captions` are the title, subtitle, across, up, scale and stamp. */
  draw(frame, layout, window, scale, mode, captions) {
    this.frame = frame;
    this.picture.hidden = Boolean(frame.places);
    if (!frame.places) this.#paint(frame, this.colours[mode], scale);
    const key = JSON.stringify([layout, window, scale, mode, captions, devicePixelRatio]);
    if (key === this.drawn && !frame.places) return;
    this.drawn = key;
    const pen = blank(this.canvas, ...layout.canvas);
    this.axes = new Axes(layout.box, frame.places ? [window[0], window[1], ...scale] : window);
    if (frame.places) {
      this.#curve(pen, frame);
    } else {
      const { x, y, width, height } = layout.box;
      Object.assign(this.picture.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
      this.#bar(pen, this.colours[mode], scale, layout.barBelow, captions.scale);
    }
    this.axes.draw(pen, captions.across, frame.places ? captions.scale : captions.up);
    const [middle, most] = [this.axes.x + this.axes.width / 2, layout.canvas[0] - 60];
    write(pen, captions.title, middle, 14, { size: 16, weight: "bold", most });
    write(pen, captions.subtitle, middle, 33, { size: 12, colour: GREY, most });
    write(pen, captions.stamp, middle, 50, { weight: "bold", colour: "firebrick", most });
  }

  /** A PNG's address, with `notes` written below the figure. */
  withNotes(notes) {
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    const lines = [];
    for (const note of notes) {
      if (lines.length && (lines.at(-1) + note).length < width / 7.5) lines.push(`${lines.pop()}, ${note}`);
      else lines.push(note);
    }
    const copy = document.createElement("canvas");
    const pen = blank(copy, width, height + 16 * lines.length + 8);
    pen.drawImage(this.canvas, 0, 0, width, height);
    pen.imageSmoothingEnabled = false;
    if (!this.picture.hidden) pen.drawImage(this.picture, this.axes.x, this.axes.y, this.axes.width, this.axes.height);
    lines.forEach((text, index) => write(pen, text, width / 2, height + 8 + 16 * index, { size: 12, colour: GREY }));
    return copy.toDataURL();
  }

  /** The place and the value at a pixel of the canvas; null where there is no node. */
  probe(x, y) {
    const shares = this.axes.toShares(x, y);
    if (shares.some((share) => share < 0 || share >= 1)) return null;
    const { places, starts, cells, size, values } = this.frame;
    const at = this.axes.toValues(shares);
    if (places) {
      let node = lastUpTo(places, at[0]);
      if (places[node + 1] - at[0] < at[0] - places[node]) node++;
      return { at: [places[node]], value: values[node] };
    }
    const cell = cells[lastUpTo(starts, Math.floor(shares[1] * size[1]) * size[0] + Math.floor(shares[0] * size[0]))];
    return cell < 0 ? null : { at, value: values[cell] };
  }

  #paint(frame, colours, scale) {
    const [width, height] = frame.size;
    if (this.image?.width !== width || this.image.height !== height) {
      this.image = new ImageData(width, height);
      Object.assign(this.picture, { width, height });
    }
    const palette = new Uint32Array(Uint8Array.from(colours.flat()).buffer);
    colourRuns(new Uint32Array(this.image.data.buffer), frame, palette, scale);
    this.picture.getContext("2d", { alpha: false }).putImageData(this.image, 0, 0);
  }

  #bar(pen, colours, [low, high], below, caption) {
    const { x, y, width, height } = this.axes;
    const box = below
      ? { x: x + Math.round(width * 0.15), y: y + height + 58, width: Math.round(width * 0.7), height: 14 }
      : { x: x + width + 22, y, width: 16, height };
    const marks = ticks(low, high, below ? box.width / 65 : box.height / 45);
    const [right, foot] = [box.x + box.width, box.y + box.height];
    pen.fillStyle = pen.createLinearGradient(box.x, foot, ...(below ? [right, foot] : [box.x, box.y]));
    colours.forEach(([red, green, blue], index) => pen.fillStyle.addColorStop(index / 255, `rgb(${red} ${green} ${blue})`));
    pen.fillRect(box.x, box.y, box.width, box.height);
    for (const [value, text] of marks) {
      const share = (value - low) / (high - low);
      const [across, up] = below ? [box.x + share * box.width, foot] : [right, foot - share * box.height];
      line(pen, [[across, up], below ? [across, up + 4] : [across + 4, up]]);
      write(pen, text, across + (below ? 0 : 7), up + (below ? 13 : 0), { align: below ? "center" : "left" });
    }
    pen.strokeRect(box.x - 0.5, box.y - 0.5, box.width + 1, box.height + 1);
    const gap = 20 + 8 * Math.max(...marks.map(([, text]) => text.length));
    write(pen, caption, ...(below ? [box.x + box.width / 2, foot + 33] : [right + gap, y + height / 2]), { upright: !below });
  }

  #curve(pen, { places, values, lower, upper }) {
    const { axes } = this;
    pen.save();
    pen.beginPath();
    pen.rect(axes.x, axes.y, axes.width, axes.height);
    pen.clip();
    for (const nodes of stretches(values)) {
      const along = (series) => nodes.map((node) => axes.toPixel(places[node], series[node]));
      if (lower) {
        trace(pen, [...along(lower), ...along(upper).reverse()]);
        pen.fillStyle = `${BLUE}38`;
        pen.fill();
      }
      line(pen, along(values), BLUE, 2);
    }
    pen.restore();
  }
}

function colourRuns(pixels, { starts, cells, values }, palette, [low, high]) {
  const steps = 256 / (high - low);
  const colours = new Uint32Array(values.length);
  for (let cell = 0; cell < values.length; cell++) {
    const value = values[cell];
    colours[cell] = Number.isNaN(value) ? SOLID : palette[Math.floor(clamp((value - low) * steps, 0, 255))];
  }
  for (let run = 0, pixel = 0; run < starts.length; run++) {
    const colour = cells[run] < 0 ? SOLID : colours[cells[run]];
    const end = run + 1 < starts.length ? starts[run + 1] : pixels.length;
    while (pixel < end) pixels[pixel++] = colour;
  }
}

/** The nodes of a line, split where it runs through a solid. */
function stretches(values) {
  const found = [[]];
  values.forEach((value, node) => (Number.isNaN(value) ? found.push([]) : found.at(-1).push(node)));
  return found.filter((nodes) => nodes.length);
}

function lastUpTo(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= value) low = middle;
    else high = middle;
  }
  return low;
}
