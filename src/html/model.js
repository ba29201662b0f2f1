// A profile's call tree, and its tallies under the filters in force.
"use strict";

/**
 * What page.c and tables.c write.
 * @typedef {object} PageData
 * @property {string} quantity
 * @property {string} unit "ns", "bytes", "samples" or an event's name
 * @property {boolean} inverted
 * @property {number} minShare
 * @property {string[]} states
 * @property {{label: string, value: string}[]} figures
 * @property {Remark[]} remarks always in sight
 * @property {Remark[]} notes
 * @property {ProfileData[]} profiles one, or the two sides of a diff
 * @property {DiffData} [diff]
 *
 * @typedef {{text: string, warning?: boolean}} Remark
 *
 * @typedef {object} ProfileData
 * @property {{name: string, module: string, role: string, kind: string}[]} functions
 * @property {{process: string, thread: string, tid: number}[]} tasks
 * @property {number} runs
 * @property {number} sliceNs 0 if samples have no times
 * @property {{key: string, size: string}} nodes in depth-first order, under a root of all
 * @property {Record<SampleColumn, string> & {variance: (?number)[]}} samples
 *
 * @typedef {"node"|"task"|"slice"|"state"|"freed"|"hits"|"weight"|"calls"|"excess"} SampleColumn
 *
 * @typedef {object} Filter
 * @property {?Set<number>} tasks
 * @property {?Set<number>} states
 * @property {?[number, number]} slices the first and the last
 * @property {boolean} live
 */

/** A node's key is twice its function, plus 1 for an inlined call. */
const functionOf = (/** @type {number} */ key) => key >> 1;
const NO_FUNCTION = -1;

/**
 * Undoes put_column of tables.c.
 * @template {Int32ArrayConstructor | Float64ArrayConstructor} Kind
 * @param {Kind} kind @param {string} base64 @returns {InstanceType<Kind>}
 */
function readColumn(kind, base64) {
  const bytes = atob(base64);
  const numbers = new kind(bytes.length);
  let count = 0;
  for (let i = 0, scale = 1; i < bytes.length; i++) {
    const byte = bytes.charCodeAt(i);
    numbers[count] += (byte & 0x7f) * scale;
    scale = byte & 0x80 ? scale * 0x80 : 1;
    if (scale === 1) count++;
  }
  return /** @type {InstanceType<Kind>} */ (numbers.subarray(0, count));
}

const TALLY_SIZE = 5;

class Tally {
  constructor(hits = 0, weight = 0, variance = 0, calls = 0, excess = 0) {
    this.hits = hits;
    this.weight = weight;
    this.variance = variance;
    this.calls = calls;
    this.excess = excess;
  }

  /** @param {Float64Array} table @param {number} row */
  add(table, row) {
    this.hits += table[TALLY_SIZE * row];
    this.weight += table[TALLY_SIZE * row + 1];
    this.variance += table[TALLY_SIZE * row + 2];
    this.calls += table[TALLY_SIZE * row + 3];
    this.excess += table[TALLY_SIZE * row + 4];
    return this;
  }
}

/** Millions of tallies are rows of one array. */
const tallyTable = (/** @type {number} */ rows) => new Float64Array(TALLY_SIZE * rows);
const tallyAt = (/** @type {Float64Array} */ table, /** @type {number} */ row) => new Tally().add(table, row);

/** @param {Float64Array} into @param {number} to @param {Float64Array} table @param {number} from */
function addRow(into, to, table, from) {
  into[TALLY_SIZE * to] += table[TALLY_SIZE * from];
  into[TALLY_SIZE * to + 1] += table[TALLY_SIZE * from + 1];
  into[TALLY_SIZE * to + 2] += table[TALLY_SIZE * from + 2];
  into[TALLY_SIZE * to + 3] += table[TALLY_SIZE * from + 3];
  into[TALLY_SIZE * to + 4] += table[TALLY_SIZE * from + 4];
}

/** @param {ProfileData["samples"]} samples */
function readTallies(samples) {
  const columns = [samples.hits, samples.weight, samples.calls, samples.excess];
  const [hits, weight, calls, excess] = columns.map((text) => readColumn(Float64Array, text));
  const table = tallyTable(hits.length);
  samples.variance.forEach((variance, i) => {
    table[TALLY_SIZE * i] = hits[i];
    table[TALLY_SIZE * i + 1] = weight[i];
    table[TALLY_SIZE * i + 2] = variance === null ? (weight[i] * weight[i]) / hits[i] : variance;
    table[TALLY_SIZE * i + 3] = calls[i];
    table[TALLY_SIZE * i + 4] = excess[i];
  });
  return table;
}

class Model {
  /** @param {ProfileData} data */
  constructor(data) {
    this.data = data;
    this.functions = data.functions;
    this.key = readColumn(Int32Array, data.nodes.key);
    this.size = readColumn(Int32Array, data.nodes.size);
    this.parent = new Int32Array(this.key.length).fill(-1);
    /** 1 where no caller is the same function, so that recursion counts once. */
    this.outermost = new Uint8Array(this.key.length);
    this.link();

    const column = (/** @type {SampleColumn} */ name) => readColumn(Int32Array, data.samples[name]);
    this.labels = {
      node: column("node"),
      task: column("task"),
      slice: column("slice"),
      state: column("state"),
      freed: column("freed"),
    };
    this.samples = readTallies(data.samples);
    /** By sample: 1 if it passes every filter but the time range. */
    this.inTimeline = new Uint8Array(this.labels.node.length);
    this.self = tallyTable(this.key.length);
    this.cumulative = tallyTable(this.key.length);
    this.functionSelf = tallyTable(this.functions.length);
    this.functionCumulative = tallyTable(this.functions.length);
    this.total = new Tally();
  }

  link() {
    const { key, size, parent, outermost } = this;
    const openUntil = new Int32Array(this.functions.length);
    for (let node = 1; node < key.length; node++) {
      let above = node - 1;
      while (above + size[above] <= node) above = parent[above];
      parent[node] = above;
      if (openUntil[functionOf(key[node])] > node) continue;
      outermost[node] = 1;
      openUntil[functionOf(key[node])] = node + size[node];
    }
  }

  /** @param {Filter} filter */
  apply(filter) {
    for (const table of [this.self, this.functionSelf, this.functionCumulative]) table.fill(0);
    this.tallySamples(filter);
    const { key, parent, outermost, cumulative, functionCumulative } = this;
    cumulative.set(this.self);
    for (let node = key.length - 1; node > 0; node--) {
      addRow(cumulative, parent[node], cumulative, node);
      if (outermost[node]) addRow(functionCumulative, functionOf(key[node]), cumulative, node);
    }
    this.total = tallyAt(cumulative, 0);
  }

  /** @param {Filter} filter */
  tallySamples({ tasks, states, slices, live }) {
    const { node, task, slice, state, freed } = this.labels;
    for (let i = 0; i < node.length; i++) {
      const kept = (!tasks || tasks.has(task[i])) && (!states || states.has(state[i])) && !(live && freed[i]);
      this.inTimeline[i] = Number(kept);
      if (!kept || (slices && (slice[i] < slices[0] || slice[i] > slices[1]))) continue;
      addRow(this.self, node[i], this.samples, i);
      // Waiting is the self time of the function that waits.
      const waits = this.functions[functionOf(this.key[node[i]])].role === "state";
      const owner = waits && this.parent[node[i]] > 0 ? this.parent[node[i]] : node[i];
      addRow(this.functionSelf, functionOf(this.key[owner]), this.samples, i);
    }
  }

  /**
   * The samples whose stack holds any of the chosen functions, each counted once.
   * @param {Uint8Array} chosen by function
   */
  within(chosen) {
    const tally = new Tally();
    const nodes = new Uint8Array(this.key.length);
    for (let node = 1; node < nodes.length; node++) {
      if (!chosen[functionOf(this.key[node])]) continue;
      tally.add(this.cumulative, node);
      nodes.fill(1, node, node + this.size[node]);
      node += this.size[node] - 1;
    }
    return { tally, nodes };
  }

  /**
   * The weights of the samples in the timeline, by the value in a column.
   * @param {"task" | "slice"} column @param {(sample: number) => unknown} wanted
   */
  weightsBy(column, wanted) {
    const values = this.labels[column];
    const weights = new Float64Array(values.reduce((most, value) => Math.max(most, value + 1), 0));
    for (let i = 0; i < values.length; i++)
      if (this.inTimeline[i] && wanted(i)) weights[values[i]] += this.samples[TALLY_SIZE * i + 1];
    return weights;
  }
}
