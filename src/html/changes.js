// The page of a diff: which frames get a colour, and the table of changes.
"use strict";

/**
 * @typedef {Interval & {before: number, after: number, delta: number, significant: boolean}} Change
 * @typedef {Change & {name: string}} FunctionChange
 *
 * @typedef {object} DiffData
 * @property {string} report the text that errbar diff prints
 * @property {boolean} betweenRuns
 * @property {boolean} perOperation
 * @property {Change} total
 * @property {Change} common
 * @property {FunctionChange[]} functions
 */

/** @param {Change} change */
const directionOf = (change) => (!change.significant ? "neutral" : change.delta > 0 ? "worse" : "better");
/** @param {Change} change */
const changeText = (change) => `${signedText(change.delta, change)}%`;
/** @param {Change} change */
const changeIntervalText = (change) => `${signedText(change.lo, change)} to ${signedText(change.hi, change)}`;

class Changes {
  /** @param {DiffData} diff */
  constructor(diff) {
    this.rows = diff.functions;
    this.byName = new Map(this.rows.map((row) => [row.name, row]));
  }

  /**
   * A wait is judged as its function and its state together.
   * @param {Frame} frame
   */
  of(frame) {
    const { model, upward } = frame.growth;
    const own = model.functions[frame.function];
    const above = frame.parent && model.functions[frame.parent.function];
    if (!own || own.role === "process" || own.role === "thread") return undefined;
    const [waiter, state] = upward ? [own, above] : [above, own];
    const waits = waiter && state?.role === "state";
    return this.byName.get(waits ? `${waiter.name} ${state.name}` : own.name);
  }

  /** @param {Frame} frame */
  toneOf(frame) {
    const change = this.of(frame);
    return TONES[change ? directionOf(change) : "neutral"];
  }

  /** @param {string} unit @returns {Column[]} */
  columns(unit) {
    const reach = this.rows.reduce((most, row) => Math.max(most, -row.lo, row.hi), Number.MIN_VALUE);
    const place = (/** @type {number} */ delta) => 0.5 + delta / reach / 2;
    /** @param {FunctionChange} row */
    const changeCell = (row) =>
      element(
        "td",
        { className: `change ${row.significant ? directionOf(row) : "noise"}` },
        `${changeText(row)} `,
        element("small", {}, changeIntervalText(row)),
        gauge(0.5, place(row.delta), { lo: place(row.lo), hi: place(row.hi) }),
      );
    return [
      {
        title: "Function",
        className: "",
        value: (id) => this.rows[id].name,
        cell: (id) => nameCell(this.rows[id].name, cssColor(TONES[directionOf(this.rows[id])])),
      },
      // The rows come with the significant changes first, and then by size.
      {
        title: "Change in self",
        className: "change",
        value: (id) => -id,
        cell: (id) => changeCell(this.rows[id]),
      },
      amountColumn("Before", (id) => this.rows[id].before, unit),
      amountColumn("After", (id) => this.rows[id].after, unit),
    ];
  }
}
