// The state of the view, and what each change to it redraws.
"use strict";

class App {
  /** @param {PageData} data */
  constructor(data) {
    this.data = data;
    /** @type {Filter} */
    this.filter = { tasks: null, states: null, slices: null, live: false };
    this.models = data.profiles.map((profile) => new Model(profile));
    for (const model of this.models) model.apply(this.filter);
    this.model = this.models[this.models.length - 1];
    this.whole = this.model.total;
    this.states = [...new Set(this.model.labels.state)].sort((a, b) => a - b);
    this.palette = new Palette(this.model, data.states);
    this.changes = data.diff ? new Changes(data.diff) : null;

    this.inverted = data.inverted;
    /** The function at the root of the graph, and the one in the details. */
    this.pivot = this.selected = NO_FUNCTION;
    this.query = "";
    /** By function: 1 if it matches the query. */
    this.matches = new Uint8Array(0);

    this.flame = this.createFlame();
    this.table = new Table((id) =>
      this.changes ? this.selectChange(this.changes.rows[id]) : this.select(id),
    );
    const slices = this.model.weightsBy("slice", () => true).length;
    this.timeline =
      slices > 1 && !this.changes
        ? new Timeline(slices, this.model.data.sliceNs, (range) => this.setFilter({ slices: range }))
        : null;
  }

  start() {
    showHeading(this.data, this.model);
    connectControls(this);
    if (this.changes) byId("sides").hidden = false;
    else connectFilters(this);
    this.setDark(matchMedia("(prefers-color-scheme: dark)").matches);
    byId("flame").focus({ preventScroll: true });
  }

  createFlame() {
    const tooltip = new Tooltip(this.data.unit, this.changes);
    /** @type {Look} */
    const look = {
      prefixes: commonPrefixes(this.model.functions),
      nameOf: (frame) => (frame.function === NO_FUNCTION ? "all" : this.model.functions[frame.function].name),
      isSelected: (frame) => frame.function === this.selected && this.selected !== NO_FUNCTION,
      toneOf: (frame) => {
        if (this.query && this.matches[frame.function]) return TONES.match;
        return this.query && !this.changes ? TONES.neutral : this.ownTone(frame);
      },
    };
    return new Flame(this.graph(), look, this.data.minShare, {
      choose: (frame) => this.select(frame.function),
      point: (frame, x, y) => tooltip.show(frame, x, y),
      zoom: () => showViewControls(this),
    });
  }

  /** @param {Frame} frame */
  ownTone(frame) {
    return this.changes ? this.changes.toneOf(frame) : this.palette.toneOf(frame.function);
  }

  graph() {
    return this.pivot === NO_FUNCTION
      ? wholeGraph(this.model, this.inverted)
      : functionGraph(this.model, this.inverted, this.pivot);
  }

  /**
   * Takes the name of a wait too: "read [io]".
   * @param {string} name
   */
  functionNamed(name) {
    const names = [name, name.replace(/ \[\w+\]$/, "")];
    return this.model.functions.findIndex(
      (row) => row.role !== "process" && row.role !== "thread" && names.includes(row.name),
    );
  }

  /** @param {Partial<Filter>} change */
  setFilter(change) {
    this.model.apply(Object.assign(this.filter, change));
    this.flame.show(this.graph(), true);
    this.refresh();
  }

  /** @param {boolean} inverted @param {number} pivot */
  setGraph(inverted, pivot) {
    this.inverted = inverted;
    this.pivot = pivot;
    this.flame.show(this.graph(), false);
    showViewControls(this);
  }

  /** @param {number} side */
  setSide(side) {
    const selected = this.model.functions[this.selected];
    this.model = this.models[side];
    this.selected = selected ? this.functionNamed(selected.name) : NO_FUNCTION;
    this.setGraph(this.inverted, NO_FUNCTION);
    this.setQuery(this.query);
  }

  /** @param {string} query */
  setQuery(query) {
    const matcher = matcherFor(query);
    this.query = /** @type {HTMLInputElement} */ (byId("search")).value = query;
    this.matches = Uint8Array.from(this.model.functions, ({ name }) => Number(matcher(name)));
    this.refresh();
  }

  /** @param {boolean} dark */
  setDark(dark) {
    document.documentElement.classList.toggle("dark", dark);
    this.refresh();
  }

  /** @param {number} id */
  select(id) {
    this.selected = id;
    this.refreshSelection();
  }

  /** @param {FunctionChange} change */
  selectChange({ name, before, after }) {
    if (!before || !after) this.setSide(after ? 1 : 0);
    this.select(this.functionNamed(name));
  }

  undo() {
    if (this.flame.isZoomed()) this.flame.zoomTo(this.flame.root);
    else if (this.pivot !== NO_FUNCTION) this.setGraph(false, NO_FUNCTION);
    else if (this.selected !== NO_FUNCTION) this.select(NO_FUNCTION);
    else if (this.query) this.setQuery("");
    else if (this.filter.slices) this.setFilter({ slices: null });
  }

  refresh() {
    const { total } = this.model;
    const part =
      this.changes || total.weight === this.whole.weight ? "" : ` in view, of ${countText(this.whole.hits)}`;
    byId("denominator").textContent = `Shares are of ${plural(total.hits, "sample")}${part}`;
    byId("empty").hidden = total.weight > 0;
    showLegend(this.legend());
    this.refreshMatched();
    this.refreshTable();
    this.refreshSelection();
    showViewControls(this);
  }

  /** @returns {[string, Tone][]} */
  legend() {
    if (this.changes)
      return [
        ["significantly more", TONES.worse],
        ["significantly less", TONES.better],
        ["no clear change", TONES.neutral],
      ];
    const waits = this.states.filter((state) => state > 0);
    return this.palette
      .legend()
      .concat(waits.map((state) => [`[${this.data.states[state]}]`, STATE_TONES[state]]));
  }

  refreshMatched() {
    if (!this.query) return byId("matched").replaceChildren();
    const { tally } = this.model.within(this.matches);
    const estimate = estimateShare(tally, this.model.total);
    const noise = tally.hits < NOISE_HITS ? ", noise" : "";
    if (!tally.weight) return byId("matched").replaceChildren("No match");
    byId("matched").replaceChildren(
      element("b", {}, shareText(estimate)),
      ` matched (${intervalText(estimate)}${noise})`,
    );
  }

  refreshTable() {
    const { model, changes } = this;
    if (changes) {
      const matcher = matcherFor(this.query);
      const rows = [...changes.rows.keys()].filter((id) => matcher(changes.rows[id].name));
      return this.table.show(changes.columns(this.data.unit), rows);
    }
    const ids = [...model.functions.keys()].filter((id) => {
      const listed = model.functions[id].role === "function" ? model.functionCumulative : model.functionSelf;
      return tallyAt(listed, id).weight > 0 && (!this.query || this.matches[id]);
    });
    // The sort keeps this order among equal rows.
    const weights = model.functions.map((_, id) => tallyAt(model.functionCumulative, id).weight);
    ids.sort((a, b) => weights[b] - weights[a]);
    this.table.show(functionColumns(model, this.palette, ids, this.data.unit), ids);
  }

  refreshSelection() {
    const row = this.model.functions[this.selected];
    this.table.mark(
      this.changes && row ? this.changes.rows.findIndex(({ name }) => name === row.name) : this.selected,
    );
    showDetails(this);
    this.timeline?.show(this.timelineLayers(), this.filter.slices);
    this.flame.draw();
  }

  /**
   * By state, under a layer for what is searched for or selected.
   * @returns {Layer[]}
   */
  timelineLayers() {
    const { model } = this;
    const { node, state } = model.labels;
    const chosen = this.query
      ? this.matches
      : Uint8Array.from(model.functions, (_, id) => Number(id === this.selected));
    const marked = model.within(chosen).nodes;
    const waits = this.states.some((each) => each > 0);
    return [
      {
        weights: model.weightsBy("slice", (i) => marked[node[i]]),
        color: cssColor(this.query ? TONES.match : TONES.selected),
        caption: this.query ? "matched" : this.selected === NO_FUNCTION ? "" : "in the selected function",
      },
      ...this.states.map((each) => ({
        weights: model.weightsBy("slice", (i) => state[i] === each && !marked[node[i]]),
        color: cssColor(waits ? STATE_TONES[each] : TONES.neutral),
      })),
    ];
  }
}

const app = new App(JSON.parse(byId("data").textContent));
app.start();
