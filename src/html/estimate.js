// The interval of a share. Filters make new tallies in the browser, so this follows estimate_share
// in src/stats/estimate.c step by step, and tests/live/html.c holds the two to the same results.
"use strict";

/**
 * @typedef {{lo: number, hi: number}} Interval
 * @typedef {Interval & {share: number}} Estimate
 */

const NOISE_HITS = 30;
const Z_95 = 1.959963984540054;
const TAIL = 0.025;
const COUNT_SLACK = 1e-6;

/** @param {number} share @param {number} trials @returns {Interval} */
function wilson(share, trials) {
  const z2 = (Z_95 * Z_95) / trials;
  const middle = (share + z2 / 2) / (1 + z2);
  const half = Math.sqrt(z2 * (share * (1 - share) + z2 / 4)) / (1 + z2);
  return { lo: middle - half, hi: middle + half };
}

/**
 * The share at which `hits` or fewer come up with the given chance.
 * @param {number} hits @param {number} trials @param {number} chance @param {number} guess
 */
function shareWithChance(hits, trials, chance, guess) {
  let [below, above, share] = [0, 1, guess];
  for (let step = 0; step < 100; step++) {
    if (!(share > below && share < above)) share = (below + above) / 2;
    const odds = share / (1 - share);
    let term = Math.exp(trials * Math.log1p(-share));
    let sum = term;
    for (let i = 0; i < hits; i++) {
      term *= (odds * (trials - i)) / (i + 1);
      sum += term;
    }
    if (sum > chance) below = share;
    else above = share;
    const move = ((sum - chance) * (1 - share)) / (term * (trials - hits));
    share += move;
    if (Math.abs(move) < 1e-7 * share) break;
  }
  return share;
}

/** @param {number} hits @param {number} trials @returns {Interval} */
function clopperPearson(hits, trials) {
  const guess = wilson(hits / trials, trials);
  return {
    lo: hits > 0 ? shareWithChance(hits - 1, trials, 1 - TAIL, guess.lo) : 0,
    hi: hits < trials ? shareWithChance(hits, trials, TAIL, guess.hi) : 1,
  };
}

/**
 * For a share of at most a half.
 * @param {number} share @param {number} trials
 */
function minorityInterval(share, trials) {
  const hits = Math.floor(share * trials + COUNT_SLACK);
  if (hits >= NOISE_HITS) return wilson(share, trials);
  if (hits > 0) return clopperPearson(hits, hits / share);
  return { lo: 0, hi: clopperPearson(Number(share > 0), trials).hi };
}

/** @param {Tally} part @param {Tally} whole which includes it @returns {Estimate} */
function estimateShare(part, whole) {
  const total = whole.weight;
  if (!total) return { share: 0, lo: 0, hi: 1 };
  const share = part.weight / total;
  const rest = Math.max(total - part.weight, 0) / total;
  const restVariance = Math.max(whole.variance - part.variance, 0);
  const excess = part.excess && (part.variance / part.hits) * part.excess * (1 - part.excess / whole.excess);
  const variance = (rest * rest * part.variance + share * share * restVariance + excess) / (total * total);
  let trials = (total * total) / whole.variance;
  if (variance > 0 && share * rest > 0) trials = Math.min(trials, (share * rest) / variance);
  if (trials === Infinity) return { share, lo: share, hi: share };
  const minority = minorityInterval(Math.min(share, rest), trials);
  return {
    share,
    lo: Math.min(share, share <= rest ? minority.lo : 1 - minority.hi),
    hi: Math.max(share, share <= rest ? minority.hi : 1 - minority.lo),
  };
}
