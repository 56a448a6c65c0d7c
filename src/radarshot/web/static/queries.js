// The answers to new echoes as they arrive, and the files and lines that could not be used.

import { fetchJson } from "./api.js";
import { $, createElement, formatCount, formatProbability, resetCanvas } from "./dom.js";
import { UNKNOWN, UNLABELED, createLegendItem, getClassStyle } from "./markers.js";
import { palette } from "./theme.js";

const MAX_BAR_COUNT = 100;
const MAX_STREAMING_OPTIONS = 100; // While a sensor is followed, the list shows all answers only when paused.
const RATE_WINDOW_MILLISECONDS = 2000;

export class QueryPanel {
  #classNames = [];
  #isFollowing = false;
  #queries = [];
  #runId = null;
  #totalCount = 0;
  #errorVersion = -1;
  #countSamples = []; // recent [time, totalCount]
  #isPaused = false;

  /** `onSelect(ids)` is called with the queries that the user selects. */
  constructor(onSelect) {
    const list = $("#queries");
    this.onSelect = onSelect;
    list.onchange = () => onSelect([...list.selectedOptions].map((option) => option.value).reverse());
    list.onpointerdown = () => {
      this.#isPaused = $("#pause").ariaPressed = true; // The options under the pointer stay as they are.
    };
    $("#pause").onclick = () => this.setPaused(!this.#isPaused);
    $("#select-unknown").onclick = () => {
      this.setPaused(true);
      for (const option of list.options) option.selected = option.className === "unknown";
      list.onchange();
    };
    list.onkeydown = list.onpointerdown;
  }

  setState({ classNames, follow }) {
    [this.#classNames, this.#isFollowing] = [classNames, Boolean(follow)];
    $("#follow").textContent = follow ? `following ${follow}` : "";
  }

  /** Freeze the list, so that it can be selected from. The latest answer keeps updating. */
  setPaused(isPaused) {
    this.#isPaused = $("#pause").ariaPressed = isPaused;
    this.#renderList();
  }

  clearSelection() {
    $("#queries").selectedIndex = -1;
  }

  async refresh() {
    const update = await fetchJson(`queries?seen_count=${this.#totalCount}&error_version=${this.#errorVersion}`);
    if (update.runId !== (this.#runId ??= update.runId)) return this.#reset();
    const drift = update.drift.join("\n");
    if ($("#drift").textContent !== drift) $("#drift").textContent = drift;
    if (update.errors) {
      $("#errors").hidden = !update.errors.length;
      $("#errors h2").textContent = `Not used: ${formatCount(update.errors.length)}`;
      $("#errors ul").replaceChildren(...update.errors.toReversed().map((text) => createElement("li", { className: "warning" }, text)));
    }
    [this.#totalCount, this.#errorVersion] = [update.totalCount, update.errorVersion];
    const rate = this.#measureRate();
    $("#query-count").textContent = `${formatCount(this.#totalCount)} in all${rate && this.#isFollowing ? `, ${formatCount(rate)}/s` : ""}`;
    if (!update.queries.length) return;
    this.#queries = this.#queries.concat(update.queries).slice(-update.heldCount);
    this.render();
  }

  render() {
    $("#answers").hidden = !this.#queries.length;
    if (!this.#queries.length) return;
    const [style, name, detail] = this.#describeAnswer(this.#queries.at(-1).answer);
    $("#latest").replaceChildren(createLegendItem(style, name), createElement("small", {}, detail));
    this.#drawHistory();
    if (!this.#isPaused) this.#renderList();
  }

  /** The server was restarted, so it no longer holds these queries. */
  #reset() {
    [this.#queries, this.#runId, this.#totalCount, this.#errorVersion] = [[], null, 0, -1];
    if ($("#queries").selectedOptions.length) this.onSelect([]);
    this.setPaused(false);
    this.render();
  }

  /** Returns the recent queries per second, or 0 until half a window has passed. */
  #measureRate() {
    const now = performance.now();
    this.#countSamples = [...this.#countSamples.filter(([time]) => now - time < RATE_WINDOW_MILLISECONDS), [now, this.#totalCount]];
    const [[start, startCount]] = this.#countSamples;
    return now - start > RATE_WINDOW_MILLISECONDS / 2 ? Math.round((1000 * (this.#totalCount - startCount)) / (now - start)) : 0;
  }

  /** Returns [marker style, name, detail]. */
  #describeAnswer(answer) {
    if (!answer) return [getClassStyle(UNLABELED), "no answer", "no target is enrolled"];
    if (answer.label === null) return [getClassStyle(UNKNOWN), "unknown", `nearest ${answer.nearest}`];
    const name = String(answer.label);
    return [getClassStyle(this.#classNames.indexOf(name)), name, formatProbability(answer.probability)];
  }

  #renderList() {
    const selectedIds = new Set([...$("#queries").selectedOptions].map((option) => option.value));
    const options = document.createDocumentFragment();
    for (const { id, source, answer } of this.#queries.slice(this.#isFollowing && !this.#isPaused ? -MAX_STREAMING_OPTIONS : 0)) {
      const [style, name, detail] = this.#describeAnswer(answer);
      const isKnown = answer?.label != null;
      const option = new Option(`${name}${isKnown ? ` ${detail}` : ""} · ${source}`, id, false, selectedIds.has(id));
      option.className = isKnown ? "" : "unknown";
      option.style.borderLeftColor = isKnown ? style.color : "transparent";
      options.prepend(option);
    }
    $("#queries").replaceChildren(options);
  }

  /** A bar for each recent answer, as high as its probability. Unknown answers point down. */
  #drawHistory() {
    const [context, width, height] = resetCanvas($("#history"));
    const recent = this.#queries.slice(-MAX_BAR_COUNT);
    const [pitch, baseline] = [width / Math.max(recent.length, MAX_BAR_COUNT / 4), 0.75 * height];
    recent.forEach(({ answer }, index) => {
      context.fillStyle = this.#describeAnswer(answer)[0].color;
      const barHeight = answer?.label != null ? -baseline * answer.probability : height;
      context.fillRect(width - pitch * (recent.length - index), baseline, 0.8 * pitch, barHeight);
    });
    context.fillStyle = palette.neutral;
    context.fillRect(0, baseline, width, 1);
  }
}
