// Numbers and names as people read them.
"use strict";

const countText = (/** @type {number} */ count) => Math.round(count).toLocaleString("en-US");
const plural = (/** @type {number} */ count, /** @type {string} */ noun) =>
  `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {Map<string, [number, string][]>} */
const UNITS = new Map([
  [
    "ns",
    [
      [1e9, "s"],
      [1e6, "ms"],
      [1e3, "µs"],
      [1, "ns"],
    ],
  ],
  [
    "bytes",
    [
      [2 ** 40, "TiB"],
      [2 ** 30, "GiB"],
      [2 ** 20, "MiB"],
      [2 ** 10, "KiB"],
      [1, "B"],
    ],
  ],
]);

/** @param {number} weight @param {string} unit */
function amountText(weight, unit) {
  const step = UNITS.get(unit)?.find(([size]) => weight >= size);
  if (!step) return weight < 10 ? String(Number(weight.toPrecision(2))) : countText(weight);
  const value = weight / step[0];
  return `${value >= 100 || step[0] === 1 ? countText(value) : value.toPrecision(3)} ${step[1]}`;
}

/**
 * Enough decimals to show an interval's width, and no more.
 * @param {Interval} interval
 */
function decimalsFor({ lo, hi }) {
  return hi > lo ? Math.min(Math.max(-Math.floor(Math.log10((hi - lo) * 50)), 1), 3) : 1;
}

/** @param {Estimate} estimate */
const shareText = (estimate) =>
  `${(100 * estimate.share).toFixed(estimate.share % 1 ? decimalsFor(estimate) : 0)}%`;

/** @param {Interval} interval */
const intervalText = (interval) =>
  [interval.lo, interval.hi].map((end) => (100 * end).toFixed(decimalsFor(interval))).join("–");

/** @param {number} fraction @param {Interval} interval */
const signedText = (fraction, interval) =>
  (fraction < 0 ? "−" : "+") + Math.abs(100 * fraction).toFixed(decimalsFor(interval));

/**
 * Turns what is inside the outermost <> and () into an ellipsis.
 * @param {string} name
 */
function withoutArguments(name) {
  let depth = 0;
  let kept = "";
  for (const character of name.replaceAll("(anonymous namespace)::", "")) {
    if ((character === ">" || character === ")") && depth > 0 && --depth === 0) kept += "…";
    if (depth === 0) kept += character;
    if ((character === "<" || character === "(") && !/operator<?<$/.test(kept.slice(-10))) depth++;
  }
  return depth ? name : kept;
}

/**
 * Ever shorter spellings of a name. The end of a C++, Rust or Go name tells most.
 * @param {string} name
 */
function spellings(name) {
  const unnamed = /^(.+?)(?:\.so[.\d]*)?(\+0x[\da-f]+)$/.exec(name);
  if (unnamed) return [name, unnamed[1] + unnamed[2], unnamed[2]];
  const plain = name.includes("::") ? withoutArguments(name) : name.replace(/^[\w.-]+\/(\S*\/)?/, "");
  const scopes = plain.split("::");
  return [...new Set([name, plain, scopes.slice(-2).join("::"), scopes[scopes.length - 1]])];
}

const firstWord = (/** @type {string} */ name) =>
  /^_*[A-Z]?[a-z][a-z\d]*(?:[_.]+|(?=[A-Z]))/.exec(name)?.[0] ?? "";

/**
 * First words that many names share, as those of a C library do, and so tell little.
 * @param {{name: string}[]} functions
 */
function commonPrefixes(functions) {
  const groups = Map.groupBy(functions, ({ name }) => firstWord(name));
  const least = Math.max(8, functions.length / 50);
  return new Set([...groups].filter(([word, group]) => word && group.length >= least).map(([word]) => word));
}

/**
 * Text matches itself, and also as a regular expression if it is one.
 * @param {string} query
 */
function matcherFor(query) {
  const anyCase = query === query.toLowerCase();
  /** @type {?RegExp} */
  let pattern = null;
  try {
    pattern = new RegExp(query, anyCase ? "i" : "");
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
  }
  return (/** @type {string} */ name) =>
    (anyCase ? name.toLowerCase() : name).includes(query) || (pattern !== null && pattern.test(name));
}
