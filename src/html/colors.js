// Colour tells where code comes from: a hue for each of the busiest modules, and one for each state.
"use strict";

/** @typedef {[hue: number, saturation: number, emphasis?: number]} Tone */

/** @type {Tone[]} */
const MODULE_TONES = [
  [32, 90],
  [205, 68],
  [150, 42],
  [255, 62],
  [52, 78],
  [180, 45],
];
/** @type {Record<string, Tone>} */
const TONES = {
  kernel: [6, 72],
  jit: [92, 48],
  other: [28, 24],
  neutral: [220, 10, -6],
  match: [300, 66, 6],
  selected: [218, 75, 10],
  worse: [6, 88, 8],
  better: [208, 85, 8],
};
/** These must stand out even in a faint frame. */
const SIGNAL_TONES = [TONES.match, TONES.worse, TONES.better];
/** @type {Tone[]} In the order of enum thread_state. */
const STATE_TONES = [
  [32, 90],
  [52, 90, 14],
  [352, 78, 8],
  [275, 55, 6],
  [215, 80, 8],
  [172, 55, 14],
  [228, 30],
  [220, 6],
  [28, 14, 8],
];

/** A module gets a hue of its own only if one of its functions has this cumulative share. */
const LEAST_FOR_HUE = 0.005;

class Palette {
  /** @param {Model} model with no filter applied @param {string[]} states */
  constructor(model, states) {
    this.functions = model.functions;
    this.states = states;
    /** @type {Map<string, number>} */
    const weights = new Map();
    const visible = new Set();
    model.functions.forEach(({ module, role, kind }, id) => {
      if (tallyAt(model.functionCumulative, id).weight >= LEAST_FOR_HUE * model.total.weight)
        visible.add(module);
      if (role === "function" && kind === "native")
        weights.set(module, (weights.get(module) || 0) + tallyAt(model.functionSelf, id).weight);
    });
    const busiest = [...weights]
      .filter(([module]) => visible.has(module))
      .sort((a, b) => b[1] - a[1])
      .slice(0, MODULE_TONES.length);
    this.modules = new Map(busiest.map(([module], rank) => [module, MODULE_TONES[rank]]));
  }

  /** @param {number} id */
  toneOf(id) {
    if (id === NO_FUNCTION) return TONES.neutral;
    const { name, module, role, kind } = this.functions[id];
    if (role === "state") return STATE_TONES[this.states.indexOf(name.slice(1, -1))] || TONES.other;
    if (role !== "function") return TONES.neutral;
    return kind === "native" ? this.modules.get(module) || TONES.other : TONES[kind];
  }

  /** @returns {[string, Tone][]} */
  legend() {
    const kinds = ["kernel", "jit"].filter((kind) => this.functions.some((row) => row.kind === kind));
    return [...this.modules]
      .filter(([module]) => module)
      .concat(kinds.map((kind) => [kind === "jit" ? "JIT" : kind, TONES[kind]]));
  }
}

const isDark = () => document.documentElement.classList.contains("dark");

/** @param {Tone} tone @param {number} shade a few points of lightness, to tell neighbours apart */
function cssColor([hue, saturation, emphasis = 0], shade = 0) {
  return isDark()
    ? `hsl(${hue} ${saturation * 0.7}% ${36 + emphasis + shade}%)`
    : `hsl(${hue} ${saturation}% ${77 - emphasis + shade}%)`;
}

/**
 * One of the colours of theme.css.
 * @param {string} name
 */
const themeColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
