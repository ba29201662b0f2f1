// Building blocks of the page. Text enters it only as text nodes and properties, never as markup.
"use strict";

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {string} color */
function swatch(color) {
  const made = element("i", { className: "swatch" });
  made.style.background = color;
  return made;
}

/**
 * A bar from `origin` to `value` with its interval, all in 0..1.
 * @param {number} origin @param {number} value @param {Interval} interval
 */
function gauge(origin, value, { lo, hi }) {
  const span = (/** @type {string} */ className, /** @type {number[]} */ ...ends) => {
    const [from, to] = ends.map((end) => 100 * Math.min(Math.max(end, 0), 1)).sort((a, b) => a - b);
    const made = element("i", { className });
    Object.assign(made.style, { left: `${from}%`, width: `${to - from}%` });
    return made;
  };
  return element("span", { className: "gauge" }, span("", origin, value), span("whisker", lo, hi));
}

/** @param {Tally} part @param {Tally} whole @param {number} fullScale the share that fills the gauge */
function shareCell(part, whole, fullScale) {
  const estimate = estimateShare(part, whole);
  const cell = element("td", { className: part.hits < NOISE_HITS ? "share noise" : "share" });
  if (!part.weight) cell.append("–");
  else
    cell.append(
      `${shareText(estimate)} `,
      element("small", {}, intervalText(estimate)),
      gauge(0, estimate.share / fullScale, { lo: estimate.lo / fullScale, hi: estimate.hi / fullScale }),
    );
  return cell;
}

/**
 * A name that does not fit loses its middle, since its end tells it from others.
 * @param {string} name @param {string} color
 */
function nameCell(name, color) {
  const [, plain = name] = spellings(name);
  const characters = [...(name.length > 24 ? plain : name)];
  const parts = [characters.slice(0, -10), characters.slice(-10)].map((part) =>
    element("span", {}, part.join("")),
  );
  return element("td", { title: name }, element("div", { className: "name" }, swatch(color), ...parts));
}

/**
 * A row that the mouse or the keyboard can choose.
 * @param {() => void} choose @param {Node[]} cells
 */
function choosableRow(choose, ...cells) {
  const row = element("tr", { tabIndex: -1, onclick: choose }, ...cells);
  row.onkeydown = (event) => {
    const next = { ArrowUp: row.previousSibling, ArrowDown: row.nextSibling }[event.key];
    if (next instanceof HTMLElement) next.focus();
    else if (event.key === "Enter") choose();
    else return;
    event.preventDefault();
  };
  return row;
}

/**
 * Replaces the rows, making the first a tab stop.
 * @param {HTMLElement} body @param {HTMLElement[]} rows
 */
function setRows(body, rows) {
  if (rows.length) rows[0].tabIndex = 0;
  body.replaceChildren(...rows);
  return body;
}

/**
 * Clears a canvas and readies it for drawing in CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 */
function freshContext(canvas, width, height) {
  const [across, down] = [width, height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down)
    Object.assign(canvas, { width: across, height: down });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.textBaseline = "middle";
  return context;
}
