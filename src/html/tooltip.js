// The facts about a frame or a function.
"use strict";

/** @param {Model} model @param {number} id @param {boolean} inlined */
function functionHeading(model, id, inlined) {
  if (id === NO_FUNCTION) return [element("h2", {}, "All samples in view")];
  const { name, module, role, kind } = model.functions[id];
  /** @type {Map<string, string>} */
  const meanings = new Map([
    ["[truncated]", "The walk did not reach the thread's root. The frames that follow are right."],
    ["[unsampled]", "Time that the kernel charged and no sample saw."],
  ]);
  const traits = [
    module,
    role !== "function" && (meanings.get(name) || role),
    kind !== "native" && `${kind === "jit" ? "JIT" : kind} code`,
    inlined && "inlined",
  ];
  return [element("h2", {}, name), element("small", {}, traits.filter(Boolean).join(" · "))];
}

/** @param {[string, Tally][]} parts @param {Tally} whole @param {string} unit */
function factGrid(parts, whole, unit) {
  const cells = parts.flatMap(([label, tally]) => {
    const estimate = estimateShare(tally, whole);
    const amounts = [
      unit !== "samples" &&
        tally.weight > 0 &&
        amountText(tally.weight, unit) + (UNITS.has(unit) ? "" : ` ${unit}`),
      tally.calls > 0 && plural(tally.calls, "call"),
      plural(tally.hits, "sample"),
    ];
    return [
      element("span", { className: "muted" }, label),
      element("b", {}, shareText(estimate)),
      element("span", { title: "95% interval" }, `${intervalText(estimate)}%`),
      element("span", { className: "muted" }, amounts.filter(Boolean).join(" · ")),
    ];
  });
  return element("div", { className: "facts" }, ...cells);
}

/** @param {FunctionChange} [change] */
function changeSentence(change) {
  if (!change) return element("p", { className: "muted" }, "Too little self time to judge a change.");
  return element(
    "p",
    { className: directionOf(change) },
    `Self, over all its callers: ${changeText(change)} of the total before (${changeIntervalText(change)})`,
    change.significant ? "." : ", which may be noise.",
  );
}

class Tooltip {
  /** @param {string} unit @param {?Changes} changes */
  constructor(unit, changes) {
    this.unit = unit;
    this.changes = changes;
    this.box = byId("tooltip");
    /** @type {?Frame} */
    this.frame = null;
  }

  /** @param {?Frame} frame @param {number} x @param {number} y */
  show(frame, x, y) {
    this.box.hidden = !frame;
    if (frame && frame !== this.frame) this.fill(frame);
    this.frame = frame;
    const { offsetWidth: width, offsetHeight: height } = this.box;
    const left = Math.max(Math.min(x + 14, innerWidth - width - 8), 0);
    const top = y + 18 + height < innerHeight ? y + 18 : y - 14 - height;
    this.box.style.transform = `translate(${Math.round(left)}px, ${Math.round(top)}px)`;
  }

  /** @param {Frame} frame */
  fill(frame) {
    const { model, upward } = frame.growth;
    /** @type {[string, Tally][]} */
    const parts = [[upward && frame.parent ? "This path" : "Cumulative", frame.tally]];
    if (!upward && frame.function !== NO_FUNCTION) parts.push(["Self", frame.self()]);
    const everywhere =
      frame.function === NO_FUNCTION ? frame.tally : tallyAt(model.functionCumulative, frame.function);
    if (everywhere.weight > frame.tally.weight) parts.push(["All paths", everywhere]);
    this.box.replaceChildren(
      ...functionHeading(model, frame.function, Boolean(frame.key & 1)),
      factGrid(parts, model.total, this.unit),
    );
    if (frame.tally.hits < NOISE_HITS)
      this.box.append(element("p", { className: "muted" }, `Noise: fewer than ${NOISE_HITS} samples.`));
    if (this.changes && frame.function !== NO_FUNCTION)
      this.box.append(changeSentence(this.changes.of(frame)));
  }
}
