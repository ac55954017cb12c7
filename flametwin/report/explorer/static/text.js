// Numbers and names as text. Nothing on the page is ever parsed as HTML.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** To so many figures, with an exponent only for the very small and the very large. */
export function number(value, figures = 4) {
  const size = Math.abs(value);
  const plain = size === 0 || (size >= 1e-3 && size < 1e7);
  const rounded = size >= 10 ** figures && plain ? Math.round(value) : Number(value.toPrecision(figures));
  return (plain ? String(rounded) : rounded.toExponential().replace("e+", "e")).replaceAll("-", "−");
}

/** The figures that it takes to tell `value` from one that is `step` away. */
export function figuresFor(value, step) {
  if (!value || !step) return 4;
  return clamp(Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(step)) + 1, 1, 15);
}

export const withUnit = (text, unit) => (unit ? `${text} ${unit}` : text);
export const label = (name, unit) => (unit ? `${name} (${unit})` : name);
