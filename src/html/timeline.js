// The samples over time, from which to select a range.
"use strict";

const AXIS_HEIGHT = 16;

/** @typedef {{weights: Float64Array, color: string, caption?: string}} Layer */

class Timeline {
  /**
   * @param {number} count of slices @param {number} sliceNs
   * @param {(range: ?[number, number]) => void} onSelect
   */
  constructor(count, sliceNs, onSelect) {
    this.count = count;
    this.sliceNs = sliceNs;
    this.onSelect = onSelect;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
    /** @type {Layer[]} Stacked from the bottom. */
    this.layers = [];
    /** @type {?[number, number]} */
    this.range = null;
    /** Where a selection began, and where it has got to. */
    this.anchor = this.head = -1;
    this.canvas.hidden = false;
    this.listen();
  }

  /** @param {Layer[]} layers @param {?[number, number]} range */
  show(layers, range) {
    this.layers = layers;
    this.range = range;
    this.draw();
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const context = freshContext(this.canvas, width, height);
    const floor = height - AXIS_HEIGHT;
    const edge = (/** @type {number} */ slice) => Math.round((slice * width) / this.count);
    const totals = Array.from({ length: this.count }, (_, slice) =>
      this.layers.reduce((sum, layer) => sum + layer.weights[slice], 0),
    );
    const scale = (floor - 2) / Math.max(...totals, 1);
    const [first, last] = this.range || [0, this.count - 1];
    for (let slice = 0; slice < this.count; slice++) {
      context.globalAlpha = slice < first || slice > last ? 0.28 : 1;
      let y = floor;
      for (const { weights, color } of this.layers) {
        y -= weights[slice] * scale;
        context.fillStyle = color;
        context.fillRect(edge(slice), y, edge(slice + 1) - edge(slice) - 1, weights[slice] * scale);
      }
    }
    context.globalAlpha = 1;
    this.drawAxis(context, width, floor);
    if (!this.range) return;
    context.strokeStyle = themeColor("accent");
    context.strokeRect(edge(first) + 0.5, 0.5, edge(last + 1) - edge(first) - 2, floor);
  }

  /** @param {CanvasRenderingContext2D} context @param {number} width @param {number} y */
  drawAxis(context, width, y) {
    const nsPerPixel = (this.count * this.sliceNs) / width;
    const decade = 10 ** Math.floor(Math.log10(90 * nsPerPixel));
    const step = decade * ([1, 2, 5].find((times) => times * decade >= 90 * nsPerPixel) || 10);
    context.font = FIGURE_FONT;
    context.fillStyle = themeColor("muted");
    const marked = this.layers.find(({ caption }) => caption);
    const caption = marked?.caption ?? "drag to select";
    const end = width - context.measureText(caption).width;
    context.fillText(caption, end, y + 9);
    for (let tick = 0; (tick * step) / nsPerPixel < end - 64; tick++) {
      const x = Math.round((tick * step) / nsPerPixel);
      context.fillRect(x, y + 1, 1, 5);
      context.fillText(secondsText(tick * step), x + 4, y + 9);
    }
    if (!marked) return;
    context.fillStyle = marked.color;
    context.fillRect(end - 12, y + 5, 8, 8);
  }

  /** @param {number} slice @param {boolean} extend */
  moveTo(slice, extend) {
    this.head = Math.min(Math.max(slice, 0), this.count - 1);
    if (!extend || this.anchor < 0) this.anchor = this.head;
    this.show(this.layers, [Math.min(this.anchor, this.head), Math.max(this.anchor, this.head)]);
  }

  listen() {
    const { canvas } = this;
    const sliceAt = (/** @type {MouseEvent} */ event) =>
      Math.floor((event.offsetX / canvas.clientWidth) * this.count);
    new ResizeObserver(() => this.draw()).observe(canvas);
    canvas.title = "Drag to select a time range, and double-click to clear it";
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.moveTo(sliceAt(event), event.shiftKey);
    };
    canvas.onpointermove = (event) => {
      if (canvas.hasPointerCapture(event.pointerId)) this.moveTo(sliceAt(event), true);
    };
    canvas.onlostpointercapture = () => this.onSelect(this.range);
    canvas.ondblclick = () => this.onSelect(null);
    canvas.onkeydown = (event) => {
      if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
      event.preventDefault();
      this.moveTo(this.head + (event.key === "ArrowLeft" ? -1 : 1), event.shiftKey);
      this.onSelect(this.range);
    };
  }
}

const secondsText = (/** @type {number} */ ns) => `${Number((ns / 1e9).toPrecision(6))} s`;
