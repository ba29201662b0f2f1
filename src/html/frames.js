// The frames of a graph. Children are worked out when first asked for, so that a view costs only
// as much as it shows.
"use strict";

/**
 * How a graph grows: toward callees, or toward callers with the tallies of `table`.
 * @typedef {{model: Model, upward: boolean, table: Float64Array}} Growth
 */

class Frame {
  depth = 0;

  /** @param {Growth} growth @param {?Frame} parent @param {number} key */
  constructor(growth, parent, key) {
    this.growth = growth;
    this.parent = parent;
    this.key = key;
    this.function = functionOf(key);
    if (parent) this.depth = parent.depth + 1;
    /** The weight to its left. */
    this.start = 0;
    this.tally = new Tally();
    /** @type {number[]} Pairs: a node merged into this frame, and the node whose tally it brings. */
    this.members = [];
    /** @type {?Frame[]} */
    this.grown = null;
  }

  /** @param {number} node @param {number} source */
  join(node, source) {
    this.members.push(node, source);
    this.tally.add(this.growth.table, source);
  }

  /** @param {(visit: (node: number, source: number) => void) => void} eachMember of any child */
  growFrom(eachMember) {
    const { model, table } = this.growth;
    /** @type {Map<number, Frame>} */
    const byKey = new Map();
    eachMember((node, source) => {
      if (!table[TALLY_SIZE * source + 1]) return;
      // At the top of the whole graph, a function is one frame however it was called.
      const key = this.function === NO_FUNCTION ? 2 * functionOf(model.key[node]) : model.key[node];
      let child = byKey.get(key);
      if (!child) byKey.set(key, (child = new Frame(this.growth, this, key)));
      child.join(node, source);
    });
    this.grown = [...byKey.values()].sort((a, b) => b.tally.weight - a.tally.weight || a.key - b.key);
    let start = this.start;
    for (const child of this.grown) {
      child.start = start;
      start += child.tally.weight;
    }
    return this.grown;
  }

  /** @returns {Frame[]} the heaviest first */
  children() {
    if (this.grown) return this.grown;
    const { parent, size } = this.growth.model;
    return this.growFrom((visit) => {
      for (let i = 0; i < this.members.length; i += 2) {
        const node = this.members[i];
        if (!this.growth.upward)
          for (let child = node + 1; child < node + size[node]; child += size[child]) visit(child, child);
        else if (parent[node] > 0) visit(parent[node], this.members[i + 1]);
      }
    });
  }

  /** The samples that end here, in a graph that grows toward callees. */
  self() {
    const tally = new Tally();
    for (let i = 0; i < this.members.length; i += 2) tally.add(this.growth.model.self, this.members[i]);
    return tally;
  }

  /**
   * The frame with the same path under another root, or the nearest above it.
   * @param {Frame} root
   */
  counterpart(root) {
    const keys = [];
    for (let at = /** @type {Frame} */ (this); at.parent; at = at.parent) keys.push(at.key);
    let found = root;
    for (const key of keys.reverse()) {
      const child = found.children().find((frame) => frame.key === key);
      if (!child) break;
      found = child;
    }
    return found;
  }
}

/**
 * The root of the whole graph.
 * @param {Model} model @param {boolean} upward
 */
function wholeGraph(model, upward) {
  const table = upward ? model.self : model.cumulative;
  const root = new Frame({ model, upward, table }, null, 2 * NO_FUNCTION);
  root.join(0, 0);
  root.tally = model.total;
  if (upward)
    root.growFrom((visit) => {
      for (let node = 1; node < model.key.length; node++) visit(node, node);
    });
  return root;
}

/**
 * The graph of one function's callers or callees, from its outermost calls.
 * @param {Model} model @param {boolean} upward @param {number} id
 */
function functionGraph(model, upward, id) {
  const root = new Frame({ model, upward, table: model.cumulative }, null, 2 * id);
  for (let node = 1; node < model.key.length; node++)
    if (model.outermost[node] && functionOf(model.key[node]) === id) root.join(node, node);
  return root;
}
