// What the page says about the profile as a whole.
"use strict";

/**
 * The busiest processes, if the profile names any.
 * @param {Model} model
 */
function profileTitle(model) {
  const roots = wholeGraph(model, false)
    .children()
    .map((frame) => model.functions[frame.function]);
  const processes = roots.filter(({ role }) => role === "process").map(({ name }) => name);
  if (!processes.length) return "Profile";
  return processes.slice(0, 3).join(", ") + (processes.length > 3 ? ` and ${processes.length - 3} more` : "");
}

/** @param {DiffData} diff @param {string} unit @returns {Pick<PageData, "figures" | "remarks">} */
function diffHeading({ total, common, functions, betweenRuns, perOperation }, unit) {
  const changed = functions.filter(({ significant }) => significant).length;
  const sentences = [
    `${changed || "None"} of ${plural(functions.length, "function")} changed by more than the noise.`,
    common.significant && `A change of ${changeText(common)} in everything at once is left out.`,
    !betweenRuns && "Only the sampling noise is known, not the variation between runs.",
  ];
  const change = perOperation ? "Change per operation" : "Change";
  return {
    figures: [
      { label: "Before", value: amountText(total.before, unit) },
      { label: "After", value: amountText(total.after, unit) },
      { label: `${change} (${changeIntervalText(total)})`, value: changeText(total) },
    ],
    remarks: [{ text: sentences.filter(Boolean).join(" ") }],
  };
}

/** @param {Remark} remark */
const remarkLine = ({ text, warning }) => element("p", { className: warning ? "warning" : "" }, text);

/** @param {PageData} data @param {Model} model with no filter applied */
function showHeading(data, model) {
  const { diff } = data;
  const { figures, remarks } = diff ? diffHeading(diff, data.unit) : data;
  const title = profileTitle(model);
  const runs = diff ? "before and after" : model.data.runs > 1 && plural(model.data.runs, "run");
  document.title = `${title} · errbar`;
  byId("title").textContent = title;
  byId("subtitle").textContent = [data.quantity, runs].filter(Boolean).join(" · ");
  byId("remarks").replaceChildren(...remarks.map(remarkLine));
  byId("notes").replaceChildren(...(diff ? [element("pre", {}, diff.report)] : data.notes.map(remarkLine)));
  byId("noise-key").textContent = `under ${NOISE_HITS} samples`;
  byId("figures").replaceChildren(
    ...figures.map(({ label, value }) =>
      element("div", {}, element("dt", {}, label), element("dd", {}, value)),
    ),
  );
}

/** @param {[string, Tone][]} entries */
function showLegend(entries) {
  byId("legend").replaceChildren(
    ...entries.map(([label, tone]) => element("span", { className: "key" }, swatch(cssColor(tone)), label)),
  );
}
