// The flame graph: which frames are on the screen, and moving about in them.
"use strict";

const LEAST_WIDTH = 0.5;
const ZOOM_MS = 160;
const CALLERS_IN_VIEW = 3;

/**
 * @typedef {object} FlameEvents
 * @property {(frame: Frame) => void} choose
 * @property {(frame: ?Frame, x: number, y: number) => void} point
 * @property {() => void} zoom
 */

class Flame {
  /** @param {Frame} root @param {Look} look @param {number} minShare @param {FlameEvents} events */
  constructor(root, look, minShare, events) {
    this.root = this.focus = root;
    this.painter = new Painter(look);
    this.minShare = minShare;
    this.events = events;
    this.scroller = byId("flame");
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("flame-canvas"));
    /** The weights that the canvas spans. */
    this.span = { start: 0, weight: root.tally.weight };
    /** @type {?Frame} */
    this.cursor = null;
    /** @type {Box[]} */
    this.boxes = [];
    this.animation = 0;
    this.listen();
  }

  /** @param {Frame} root @param {boolean} keepZoom */
  show(root, keepZoom) {
    const focus = keepZoom ? this.focus.counterpart(root) : root;
    this.root = root;
    this.cursor = null;
    this.events.point(null, 0, 0);
    if (!keepZoom) this.scroller.scrollTop = 0;
    this.focus = focus;
    this.setSpan(focus.start, focus.tally.weight);
  }

  isZoomed() {
    return this.span.weight < this.root.tally.weight || this.focus !== this.root;
  }

  /** @param {number} start @param {number} weight */
  setSpan(start, weight) {
    cancelAnimationFrame(this.animation);
    const whole = this.root.tally.weight;
    weight = Math.min(Math.max(weight, whole * 1e-9), whole);
    this.span = { start: Math.min(Math.max(start, 0), whole - weight), weight };
    this.draw();
  }

  /** @param {Frame} frame */
  zoomTo(frame) {
    const from = { ...this.span, top: this.scroller.scrollTop };
    const top = Math.max(frame.depth - CALLERS_IN_VIEW, 0) * ROW_HEIGHT;
    const began = matchMedia("(prefers-reduced-motion)").matches ? -Infinity : performance.now();
    const step = () => {
      const left = (1 - Math.min((performance.now() - began) / ZOOM_MS, 1)) ** 3;
      const mix = (/** @type {number} */ old, /** @type {number} */ goal) => goal + (old - goal) * left;
      this.setSpan(mix(from.start, frame.start), mix(from.weight, frame.tally.weight));
      this.scroller.scrollTop = mix(from.top, top);
      if (left) this.animation = requestAnimationFrame(step);
      else this.events.zoom();
    };
    this.focus = frame;
    this.events.point(null, 0, 0);
    step();
  }

  /**
   * Fills `boxes`, and returns the number of rows.
   * @param {number} width @param {number} height
   */
  layOut(width, height) {
    const scale = width / this.span.weight;
    const least = Math.max(LEAST_WIDTH / scale, this.minShare * this.root.growth.model.total.weight);
    const top = Math.round(this.scroller.scrollTop);
    let rows = 0;
    /** @param {Frame} frame @param {number} weight @param {boolean} rest */
    const place = (frame, weight, rest) => {
      const x = (frame.start - this.span.start) * scale;
      const y = frame.depth * ROW_HEIGHT - top;
      if (x > width - 0.5 || x + weight * scale < 0.5) return false;
      if (y > -ROW_HEIGHT && y < height) this.boxes.push({ frame, x, y, width: weight * scale, rest });
      rows = Math.max(rows, frame.depth + 1);
      return true;
    };
    this.boxes = [];
    const pending = this.root.tally.weight ? [this.root] : [];
    for (let frame; (frame = pending.pop());) {
      if (!place(frame, frame.tally.weight, false)) continue;
      const children = frame.children();
      for (const child of children) {
        if (child.tally.weight >= least) {
          pending.push(child);
          continue;
        }
        const last = children[children.length - 1];
        place(child, last.start + last.tally.weight - child.start, true);
        break;
      }
    }
    return rows;
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.scroller;
    byId("flame-extent").style.height = `${this.layOut(width, height) * ROW_HEIGHT}px`;
    Object.assign(this.canvas.style, { width: `${width}px`, height: `${height}px` });
    this.paint();
  }

  paint() {
    const { clientWidth: width, clientHeight: height } = this.scroller;
    const context = freshContext(this.canvas, width, height);
    this.painter.paint(context, this.boxes, width, (frame) => frame === this.cursor);
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    return this.boxes.find(
      ({ x, y, width }) => offsetX >= x && offsetX < x + width && offsetY >= y && offsetY < y + ROW_HEIGHT,
    );
  }

  /** @param {?Frame} frame @param {number} x @param {number} y in the window */
  point(frame, x, y) {
    this.events.point(frame, x, y);
    if (frame === this.cursor) return;
    this.cursor = frame;
    this.paint();
  }

  listen() {
    const { canvas, scroller } = this;
    new ResizeObserver(() => this.draw()).observe(scroller);
    scroller.onscroll = () => this.draw();
    scroller.onkeydown = (event) => this.onKey(event);
    scroller.onblur = canvas.onpointerleave = () => this.point(null, 0, 0);
    canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });

    let grip = { x: 0, start: 0, dragged: false };
    canvas.onpointerdown = (event) => (grip = { x: event.clientX, start: this.span.start, dragged: false });
    canvas.onpointermove = (event) => {
      const moved = event.clientX - grip.x;
      if (event.buttons === 1 && (grip.dragged || Math.abs(moved) > 4)) {
        grip.dragged = true;
        this.setSpan(grip.start - (moved / scroller.clientWidth) * this.span.weight, this.span.weight);
      }
      const box = this.boxAt(event);
      canvas.style.cursor = box ? (box.rest ? "zoom-in" : "pointer") : "";
      this.point(box && !box.rest ? box.frame : null, event.clientX, event.clientY);
    };
    canvas.onclick = (event) => {
      const box = this.boxAt(event);
      if (!box || grip.dragged) return;
      if (box.rest) this.magnify(8, event.offsetX);
      else this.choose(box.frame);
    };
  }

  /** @param {Frame} frame */
  choose(frame) {
    this.events.choose(frame);
    this.zoomTo(frame);
  }

  /** @param {number} factor @param {number} x the place that stays still */
  magnify(factor, x) {
    const { start, weight } = this.span;
    this.setSpan(start + ((weight - weight / factor) * x) / this.scroller.clientWidth, weight / factor);
    this.events.zoom();
  }

  /** @param {WheelEvent} event */
  onWheel(event) {
    this.point(null, 0, 0);
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.magnify(Math.exp(-Math.min(Math.max(event.deltaY, -40), 40) / 100), event.offsetX);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter") this.choose(this.cursor || this.focus);
    else if (event.key === "Backspace") this.zoomTo(this.focus.parent || this.root);
    else if (event.key.startsWith("Arrow")) this.moveCursor(this.neighbour(event.key));
    else return;
    event.preventDefault();
  }

  /** @param {string} arrow */
  neighbour(arrow) {
    const at = this.cursor;
    if (!at) return this.focus;
    if (arrow === "ArrowUp") return at.parent || at;
    if (arrow === "ArrowDown") return at.children()[0] || at;
    const siblings = at.parent ? at.parent.children() : [at];
    return siblings[siblings.indexOf(at) + (arrow === "ArrowLeft" ? -1 : 1)] || at;
  }

  /**
   * Brings the frame into view first.
   * @param {Frame} frame
   */
  moveCursor(frame) {
    const { scroller } = this;
    const boxOf = () => this.boxes.find((box) => box.frame === frame && !box.rest);
    const y = frame.depth * ROW_HEIGHT;
    scroller.scrollTop = Math.max(Math.min(scroller.scrollTop, y), y + ROW_HEIGHT - scroller.clientHeight);
    this.draw();
    if (!boxOf()) {
      this.focus = frame;
      this.setSpan(frame.start, frame.tally.weight);
      this.events.zoom();
    }
    const box = boxOf() || { x: 0, y: 0 };
    const { left, top } = scroller.getBoundingClientRect();
    this.point(frame, left + Math.max(box.x, 0), top + box.y + ROW_HEIGHT / 2);
  }
}
