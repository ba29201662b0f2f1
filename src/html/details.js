// The selected function, with its callers and callees.
"use strict";

const MOST_NEIGHBOURS = 12;

/** @param {App} app @param {boolean} upward */
function neighbourSection(app, upward) {
  const { model, selected } = app;
  const root = functionGraph(model, upward, selected);
  const frames = root.children();
  const fullScale = estimateShare(root.tally, model.total).hi;
  const rows = frames.slice(0, MOST_NEIGHBOURS).map((frame) =>
    choosableRow(
      () => {
        app.select(frame.function);
        byId("details").querySelector("tr")?.focus({ preventScroll: true });
      },
      nameCell(model.functions[frame.function].name, cssColor(app.ownTone(frame))),
      shareCell(frame.tally, model.total, fullScale),
    ),
  );
  const title = upward ? "Callers" : "Callees";
  const onclick = () => app.setGraph(upward, selected);
  const hidden = frames.length - rows.length;
  return [
    element(
      "h3",
      {},
      title,
      element("button", { onclick, hidden: !rows.length }, `Graph of ${title.toLowerCase()}`),
    ),
    element("table", {}, setRows(element("tbody", {}), rows)),
    element(
      "p",
      { className: "muted" },
      hidden ? `and ${countText(hidden)} more` : rows.length ? "" : "None",
    ),
  ];
}

/** @param {App} app */
function showDetails(app) {
  const { model, selected } = app;
  const details = byId("details");
  details.hidden = selected === NO_FUNCTION;
  if (details.hidden) return;
  const facts = factGrid(
    [
      ["Cumulative", tallyAt(model.functionCumulative, selected)],
      ["Self", tallyAt(model.functionSelf, selected)],
    ],
    model.total,
    app.data.unit,
  );
  details.replaceChildren(
    element("div", {}, ...functionHeading(model, selected, false), facts),
    ...neighbourSection(app, true),
    ...neighbourSection(app, false),
  );
  details.scrollTop = 0;
}
