// The sortable table. Rows are numbers, which only the columns understand.
"use strict";

const ROWS_AT_A_TIME = 100;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} className
 * @property {(id: number) => number | string} value to sort by
 * @property {(id: number) => HTMLElement} cell
 */

class Table {
  /** @param {(id: number) => void} onChoose */
  constructor(onChoose) {
    this.onChoose = onChoose;
    /** @type {Column[]} */
    this.columns = [];
    /** @type {number[]} */
    this.ids = [];
    this.sortedBy = 1;
    this.descending = true;
    this.limit = ROWS_AT_A_TIME;
    this.current = -1;
    byId("more-rows").onclick = () => {
      this.limit += 10 * ROWS_AT_A_TIME;
      this.drawRows();
    };
  }

  /** @param {Column[]} columns @param {number[]} ids */
  show(columns, ids) {
    const { value } = columns[this.sortedBy];
    const sign = this.descending ? -1 : 1;
    this.columns = columns;
    this.limit = ROWS_AT_A_TIME;
    this.ids = ids
      .map((id) => ({ id, value: value(id) }))
      .sort((a, b) => sign * (a.value < b.value ? -1 : Number(a.value > b.value)))
      .map(({ id }) => id);
    byId("columns").replaceChildren(...columns.map((column, index) => this.heading(column, index)));
    this.drawRows();
  }

  /** @param {Column} column @param {number} index */
  heading({ title, className }, index) {
    const onclick = () => {
      this.descending = index === this.sortedBy ? !this.descending : index > 0;
      this.sortedBy = index;
      this.show(this.columns, this.ids);
      byId("columns").querySelectorAll("button")[index].focus();
    };
    const cell = element("th", { className }, element("button", { onclick }, title));
    if (index === this.sortedBy) cell.ariaSort = this.descending ? "descending" : "ascending";
    return cell;
  }

  drawRows() {
    const rows = this.ids
      .slice(0, this.limit)
      .map((id) => choosableRow(() => this.onChoose(id), ...this.columns.map(({ cell }) => cell(id))));
    setRows(byId("rows"), rows);
    byId("more-rows").hidden = this.ids.length <= this.limit;
    byId("more-rows").textContent = `${countText(this.ids.length - this.limit)} more`;
    this.mark(this.current);
  }

  /** @param {number} id */
  mark(id) {
    this.current = id;
    [...byId("rows").children].forEach((row, index) => (row.ariaCurrent = String(this.ids[index] === id)));
  }
}

/** @param {string} title @param {(id: number) => number} value @param {string} unit @returns {Column} */
function amountColumn(title, value, unit) {
  return { title, className: "amount", value, cell: (id) => element("td", {}, amountText(value(id), unit)) };
}

/**
 * @param {Model} model @param {Palette} palette @param {number[]} ids @param {string} unit
 * @returns {Column[]}
 */
function functionColumns(model, palette, ids, unit) {
  /** @param {string} title @param {Float64Array} table @returns {Column} */
  const shares = (title, table) => {
    const value = (/** @type {number} */ id) => tallyAt(table, id).weight;
    const largest = ids.reduce((best, id) => (value(id) > value(best) ? id : best), ids[0]);
    const fullScale = ids.length ? estimateShare(tallyAt(table, largest), model.total).hi : 1;
    return {
      title,
      className: "share",
      value,
      cell: (id) => shareCell(tallyAt(table, id), model.total, fullScale),
    };
  };
  return [
    {
      title: "Function",
      className: "",
      value: (id) => model.functions[id].name.toLowerCase(),
      cell: (id) => nameCell(model.functions[id].name, cssColor(palette.toneOf(id))),
    },
    shares("Self", model.functionSelf),
    ...(unit === "bytes"
      ? [amountColumn("Bytes", (id) => tallyAt(model.functionSelf, id).weight, unit)]
      : []),
    shares("Cumulative", model.functionCumulative),
  ];
}
