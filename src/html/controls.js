// The toolbar and the keys that work everywhere.
"use strict";

const MOST_THREADS = 300;
/** Buttons, and the parts of the page that they show and hide. */
const TOGGLES = new Map([
  ["show-table", "panel"],
  ["show-notes", "notes"],
]);

/** @typedef {{label: string, members: ?Set<number>}} Choice */

/** @param {string} id @param {Choice[]} choices @param {(members: ?Set<number>) => void} onChoose */
function offer(id, choices, onChoose) {
  const select = /** @type {HTMLSelectElement} */ (byId(id));
  select.replaceChildren(...choices.map(({ label }) => element("option", {}, label)));
  select.hidden = choices.length <= 2;
  select.onchange = () => onChoose(choices[select.selectedIndex].members);
}

/**
 * Each thread, and each pool of threads with one name, the busiest first.
 * @param {Model} model
 */
function threadChoices(model) {
  /** @type {Map<string, {members: Set<number>, weight: number}>} */
  const groups = new Map();
  const weights = model.weightsBy("task", () => true);
  const hasThreads = model.data.tasks.some(({ tid }) => tid > 0);
  model.data.tasks.forEach(({ process, thread, tid }, task) => {
    // Unsampled time may be known only for a process.
    if (!weights[task] || (hasThreads && !tid)) return;
    const name = thread || process || "unnamed";
    for (const label of [`${name}, all threads`, tid > 0 ? `${name} (${tid})` : name]) {
      const group = groups.get(label) || { members: new Set(), weight: 0 };
      groups.set(label, { members: group.members.add(task), weight: group.weight + weights[task] });
    }
  });
  const threads = [...groups]
    .filter(([label, { members }]) => members.size > 1 || !label.endsWith(", all threads"))
    .sort((a, b) => b[1].weight - a[1].weight)
    .slice(0, MOST_THREADS)
    .map(([label, { members, weight }]) => ({
      label: `${label} · ${shareText({ share: weight / model.total.weight, lo: 0, hi: 0 })}`,
      members,
    }));
  return [{ label: "All threads", members: null }, ...threads];
}

/** @param {number[]} present @param {string[]} names @returns {Choice[]} */
function stateChoices(present, names) {
  const waiting = present.filter((state) => state > 0);
  const several = waiting.length > 1 && waiting.length < present.length;
  return [
    { label: "All states", members: null },
    ...(several ? [{ label: "not running", members: new Set(waiting) }] : []),
    ...present.map((state) => ({ label: names[state], members: new Set([state]) })),
  ];
}

/**
 * A diff has no filters, since its verdicts hold only for the whole.
 * @param {App} app
 */
function connectFilters(app) {
  offer("thread", threadChoices(app.model), (tasks) => app.setFilter({ tasks }));
  offer("state", stateChoices(app.states, app.data.states), (states) => app.setFilter({ states }));
  const live = /** @type {HTMLInputElement} */ (byId("live"));
  byId("live-label").hidden = !app.model.labels.freed.includes(1);
  live.onchange = () => app.setFilter({ live: live.checked });
}

/** @param {App} app */
function connectControls(app) {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  const help = /** @type {HTMLDialogElement} */ (byId("help"));
  const darkSystem = matchMedia("(prefers-color-scheme: dark)");
  search.oninput = () => app.setQuery(search.value);
  darkSystem.onchange = () => app.setDark(darkSystem.matches);
  byId("theme").onclick = () => app.setDark(!isDark());
  byId("upright").onclick = () => app.setGraph(false, app.pivot);
  byId("inverted").onclick = () => app.setGraph(true, app.pivot);
  byId("before").onclick = () => app.setSide(0);
  byId("after").onclick = () => app.setSide(1);
  byId("show-help").onclick = () => help.showModal();
  for (const [button, part] of TOGGLES)
    byId(button).onclick = () => {
      byId(part).hidden = !byId(part).hidden;
      showViewControls(app);
    };

  const shortcuts = new Map([
    ["/", () => search.select()],
    ["i", () => app.setGraph(!app.inverted, app.pivot)],
    ["t", () => byId("show-table").click()],
    ["n", () => byId("show-notes").click()],
    ["d", () => byId("theme").click()],
    ["?", () => byId("show-help").click()],
    ["Escape", () => app.undo()],
  ]);
  document.onkeydown = (event) => {
    if (help.open || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target === search) {
      if (event.key === "Escape" || event.key === "Enter") byId("flame").focus();
      return;
    }
    const action = shortcuts.get(event.key);
    if (!action || (event.target instanceof HTMLSelectElement && event.key !== "Escape")) return;
    event.preventDefault();
    action();
  };
}

/**
 * Shows which buttons are on, and a chip to undo each way in which the view is narrowed.
 * @param {App} app
 */
function showViewControls(app) {
  const pressed = {
    upright: !app.inverted,
    inverted: app.inverted,
    before: app.model === app.models[0],
    after: app.model === app.models[1],
  };
  for (const [id, on] of Object.entries(pressed)) byId(id).ariaPressed = String(on);
  for (const [button, part] of TOGGLES) byId(button).ariaPressed = String(!byId(part).hidden);

  /** @param {string} label @param {() => void} onclick */
  const chip = (label, onclick) => element("button", { onclick, title: label }, `× ${label}`);
  const { slices } = app.filter;
  const { sliceNs } = app.model.data;
  const chips = [];
  if (slices) {
    const label = `${secondsText(slices[0] * sliceNs)} to ${secondsText((slices[1] + 1) * sliceNs)}`;
    chips.push(chip(label, () => app.setFilter({ slices: null })));
  }
  if (app.pivot !== NO_FUNCTION) {
    const label = `${app.inverted ? "Callers" : "Callees"} of ${app.model.functions[app.pivot].name}`;
    chips.push(chip(label, () => app.setGraph(false, NO_FUNCTION)));
  }
  if (app.flame.isZoomed()) chips.push(chip("Zoom", () => app.flame.zoomTo(app.flame.root)));
  byId("chips").replaceChildren(...chips);
}
