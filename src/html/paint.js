// Draws the boxes of the flame graph.
"use strict";

const ROW_HEIGHT = 22;
const FONT = "12px system-ui, sans-serif";
const FIGURE_FONT = "10.5px system-ui, sans-serif";
const PADDING = 5;

/**
 * A frame on the screen. `x` and `width` may reach past the edges. With `rest`, it stands for the
 * frame and all its later siblings, which are too narrow to draw.
 * @typedef {{frame: Frame, x: number, y: number, width: number, rest: boolean}} Box
 *
 * @typedef {{text: string, width: number}} Measured
 *
 * @typedef {object} Look
 * @property {(frame: Frame) => Tone} toneOf
 * @property {(frame: Frame) => string} nameOf
 * @property {Set<string>} prefixes that a narrow frame may leave out
 * @property {(frame: Frame) => boolean} isSelected
 */

class Painter {
  /** @param {Look} look */
  constructor(look) {
    this.look = look;
    /** @type {Map<string, Measured[]>} By font and name. */
    this.measured = new Map();
  }

  /**
   * @param {CanvasRenderingContext2D} context @param {Box[]} boxes
   * @param {number} width of the canvas @param {(frame: Frame) => boolean} hasCursor
   */
  paint(context, boxes, width, hasCursor) {
    const [ink, line, muted] = ["ink", "line", "muted"].map(themeColor);
    const wide = [];
    for (const box of boxes) {
      const left = Math.round(Math.max(box.x, 0));
      const seen = Math.round(Math.min(box.x + box.width, width)) - left;
      const noise = box.frame.tally.hits < NOISE_HITS;
      const shade = ((Math.imul(box.frame.function, 0x9e3779b1) >>> 29) - 3.5) * 0.9;
      const tone = this.look.toneOf(box.frame);
      context.globalAlpha = box.rest ? 0.5 : !noise ? 1 : SIGNAL_TONES.includes(tone) ? 0.75 : 0.4;
      context.fillStyle = box.rest ? line : cssColor(tone, shade);
      context.fillRect(left, box.y, seen > 2 ? seen - 1 : seen, ROW_HEIGHT - 1);
      if (box.rest) continue;
      if (seen > 24) wide.push({ box, left, seen, noise });
      if (!hasCursor(box.frame) && !this.look.isSelected(box.frame)) continue;
      context.globalAlpha = 1;
      context.strokeStyle = hasCursor(box.frame) ? ink : muted;
      context.lineWidth = 1.5;
      context.strokeRect(left + 0.75, box.y + 0.75, Math.max(seen - 2.5, 0.5), ROW_HEIGHT - 2.5);
    }
    context.fillStyle = ink;
    for (const { box, left, seen, noise } of wide) {
      const estimate = estimateShare(box.frame.tally, box.frame.growth.model.total);
      context.globalAlpha = 0.62;
      // The bars of noise are wider than their frames, and would run into each other.
      if (estimate.share < 1 && (!noise || hasCursor(box.frame))) paintWhisker(context, box, estimate);
      context.globalAlpha = noise ? 0.55 : 1;
      this.paintLabel(context, box, estimate, left + PADDING, seen - 2 * PADDING);
    }
    context.globalAlpha = 1;
  }

  /**
   * @param {CanvasRenderingContext2D} context @param {Box} box @param {Estimate} estimate
   * @param {number} x @param {number} room
   */
  paintLabel(context, { frame, y }, estimate, x, room) {
    const middle = y + ROW_HEIGHT / 2 - 1.5;
    const font = frame.key & 1 ? `italic ${FONT}` : FONT;
    context.font = font;
    const choices = this.spellingsOf(context, font, this.look.nameOf(frame));
    const name = choices.find(({ width }) => width <= room);
    if (!name) {
      context.fillText(cutToFit(context, choices[choices.length - 1], room), x, middle);
      return;
    }
    // Part of a method's class tells more than its figures do.
    const scoped = choices.at(-2);
    if (name === choices.at(-1) && scoped?.text.endsWith(`::${name.text}`)) {
      const scope = { text: scoped.text.slice(0, -name.text.length), width: scoped.width - name.width };
      const start = cutToFit(context, scope, room - name.width - 10);
      context.fillText(start.length > 5 ? `${start}::${name.text}` : name.text, x, middle);
      return;
    }
    context.fillText(name.text, x, middle);
    context.font = FIGURE_FONT;
    context.globalAlpha *= 0.72;
    const share = shareText(estimate);
    const figures = estimate.share < 1 ? [`${share} (${intervalText(estimate)})`, share] : [share];
    const figure = figures.find((text) => name.width + 8 + context.measureText(text).width <= room);
    if (figure) context.fillText(figure, x + name.width + 8, middle + 0.5);
  }

  /** @param {CanvasRenderingContext2D} context @param {string} font @param {string} name */
  spellingsOf(context, font, name) {
    const known = this.measured.get(font + name);
    if (known) return known;
    const texts = spellings(name);
    if (texts.length === 1 && this.look.prefixes.has(firstWord(name)))
      texts.push(`…${name.slice(firstWord(name).length)}`);
    const choices = texts.map((text) => ({ text, width: context.measureText(text).width }));
    this.measured.set(font + name, choices);
    return choices;
  }
}

/** @param {CanvasRenderingContext2D} context @param {Measured} name @param {number} room */
function cutToFit(context, { text, width }, room) {
  const characters = [...text].slice(0, Math.floor((text.length * room) / width));
  while (characters.length && context.measureText(`${characters.join("")}…`).width > room) characters.pop();
  return characters.length > 2 ? `${characters.join("")}…` : "";
}

/**
 * Shows how far the box's right edge could truly lie to either side.
 * @param {CanvasRenderingContext2D} context @param {Box} box @param {Estimate} estimate
 */
function paintWhisker(context, { x, y, width }, { share, lo, hi }) {
  const [from, to] = [lo, hi].map((end) => Math.round(x + (width * end) / share) - 1);
  context.fillRect(from + 1, y + ROW_HEIGHT - 4, to - from - 1, 1);
  context.fillRect(from, y + ROW_HEIGHT - 6, 1, 5);
  context.fillRect(to, y + ROW_HEIGHT - 6, 1, 5);
}
