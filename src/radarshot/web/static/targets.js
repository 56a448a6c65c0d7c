// The list of targets, and the accuracy estimate.

import { $, createElement, formatCount, formatPercent, renderIfChanged, renderRows } from "./dom.js";
import { groupLabeledRows, groupPredictedRows } from "./layers.js";
import { createLegendItem, getClassStyle } from "./markers.js";

const QUICK_BUTTON_COUNT = 4;
const MAX_CONFUSION_CLASSES = 7;
const HINTS = ["Select an echo that you know, or press N for a suggestion, and type its target's name.", "Now label an echo of another target."];

/** Returns the classes that have labeled echoes, as {name, index, rows, predictedCount}. */
export function listTargets(state) {
  const predictedRows = new Map(groupPredictedRows(state));
  return groupLabeledRows(state).map(([index, rows]) => ({ name: state.classNames[index], index, rows, predictedCount: predictedRows.get(index)?.length ?? 0 }));
}

/** `actions` has the functions select, label, rename and remove, which each take a target's name. */
export function renderTargets(state, targets, actions) {
  const labeledCount = targets.reduce((sum, target) => sum + target.rows.length, 0);
  const classes = targets.map(({ name, index }) => [name, index]);
  $("#label-count").textContent = `${formatCount(labeledCount)} of ${formatCount(state.labels.length)} labeled`;
  $("#hint").textContent = HINTS[targets.length] ?? (labeledCount < state.labels.length ? "Counts are labeled + predicted." : "");

  renderIfChanged($("#targets"), classes, () =>
    classes.map(([name, index], position) => {
      const createButton = (icon, title, action) =>
        createElement("button", { className: "icon", title, ariaLabel: `${title} ${name}`, onclick: () => action(name) }, icon);
      const item = createLegendItem(getClassStyle(index), name, { tag: "button", title: name, onclick: () => actions.select(name) });
      if (position < 9) item.append(createElement("kbd", {}, position + 1));
      return createElement("li", {}, item, createElement("small"), createButton("✎", "Rename", actions.rename), createButton("×", "Remove", actions.remove));
    }),
  );
  document.querySelectorAll("#targets small").forEach((element, position) => {
    const { rows, predictedCount } = targets[position];
    element.textContent = formatCount(rows.length) + (predictedCount ? ` + ${formatCount(predictedCount)}` : "");
    element.title = `${formatCount(rows.length)} labeled, ${formatCount(predictedCount)} predicted`;
  });
  renderIfChanged($("#class-names"), classes, () => classes.map(([name]) => new Option(name)));
  renderIfChanged($("#quick-labels"), classes, () =>
    classes.slice(0, QUICK_BUTTON_COUNT).map(([name, index]) =>
      createLegendItem(getClassStyle(index), name, { tag: "button", type: "button", title: `Label as ${name}`, onclick: () => actions.label(name) }),
    ),
  );
  renderEstimate(state);
}

function renderEstimate({ estimate, classNames }) {
  $("#estimate").hidden = !estimate;
  if (!estimate) return;
  const headline = estimate.accuracy === null ? "" : formatPercent(estimate.accuracy);
  $("#accuracy").replaceChildren(headline, createElement("small", {}, estimate.accuracyText.replace(/^\d+%/, "")));
  renderRows($("#estimate dl"), estimate.rows);
  const hasMatrix = estimate.accuracy !== null && estimate.classNames.length <= MAX_CONFUSION_CLASSES;
  renderIfChanged($("#confusion"), [estimate, classNames], () => (hasMatrix ? [createConfusionTable(estimate, classNames)] : []));
}

/** The rows and columns are in the order of `pageNames`, like the list of targets. */
function createConfusionTable({ classNames, confusion }, pageNames) {
  const createItem = (index) => createLegendItem(getClassStyle(pageNames.indexOf(classNames[index])), classNames[index]);
  const order = [...classNames.keys()].sort((a, b) => pageNames.indexOf(classNames[a]) - pageNames.indexOf(classNames[b]));
  const header = order.map((index) => createElement("th", { title: classNames[index], ariaLabel: classNames[index] }, createItem(index).firstChild));
  const rows = order.map((row) => {
    const total = confusion[row].reduce((sum, count) => sum + count) || 1;
    const cells = order.map((column) => {
      const cell = createElement("td", {}, confusion[row][column] || "·");
      cell.style.background = `rgb(${row === column ? "30 140 210" : "213 94 0"} / ${0.04 + (0.4 * confusion[row][column]) / total})`;
      return cell;
    });
    return createElement("tr", {}, createElement("th", { scope: "row" }, createItem(row)), ...cells);
  });
  const caption = createElement("caption", {}, "Rows: labels. Columns: predictions.");
  return createElement("table", {}, caption, createElement("tr", {}, createElement("th"), ...header), ...rows);
}
