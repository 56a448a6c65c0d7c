// The map's layers and legend, for each attribute that it can be colored by.

import { createElement } from "./dom.js";
import { UNKNOWN, UNLABELED, createLegendItem, getClassStyle, getRingStyle, interpolateViridis } from "./markers.js";
import { palette } from "./theme.js";

const SHADE_COUNT = 32;
const MAX_LEGEND_GROUPS = 12;

/** Returns [value, rows] pairs in ascending order of value, without the rows whose value is null. */
export function groupRows(values) {
  const rowsByValue = Map.groupBy(values.keys(), (row) => values[row]);
  rowsByValue.delete(null);
  return [...rowsByValue].sort(([a], [b]) => a - b);
}

export const groupLabeledRows = ({ labels }) => groupRows(labels).filter(([classIndex]) => classIndex !== UNLABELED);

export const groupPredictedRows = ({ labels, predictions }) =>
  groupRows(predictions.map((classIndex, row) => (labels[row] === UNLABELED ? classIndex : null)));

export function buildClassLayers(state) {
  const [labeled, predicted] = [groupLabeledRows(state), groupPredictedRows(state)];
  predicted.sort(([a], [b]) => (b === UNLABELED) - (a === UNLABELED)); // Echoes without a prediction are drawn first.
  const getPredictedStyle = (index) => ({ ...getClassStyle(index), opacity: index < 0 ? 1 : 0.6 });
  const predictedIndices = predicted.map(([index]) => index);
  const legend = [
    labeled.length && createLegendItem({ ...getClassStyle(0), edgeColor: palette.text }, "labeled"),
    predictedIndices.some((index) => index >= 0) && createLegendItem(getPredictedStyle(0), "predicted", { radius: 4.5 }),
    predictedIndices.includes(UNLABELED) && createLegendItem(getClassStyle(UNLABELED), "no prediction", { radius: 4.5 }),
    predictedIndices.includes(UNKNOWN) && createLegendItem(getClassStyle(UNKNOWN), "unknown", { radius: 5 }),
    state.suggestions.length && createLegendItem(getRingStyle(true), "label next", { radius: 8.5 }),
  ];
  return {
    layers: [
      ...predicted.map(([index, rows]) => ({ style: getPredictedStyle(index), rows })),
      ...labeled.map(([index, rows]) => ({ style: getClassStyle(index), rows, isLabeled: true })),
    ],
    legend: legend.filter(Boolean),
  };
}

export function buildGroupLayers({ names, indices }) {
  const omittedCount = names.length - MAX_LEGEND_GROUPS;
  return {
    layers: groupRows(indices).map(([index, rows]) => ({ style: getClassStyle(index), rows })),
    legend: [
      ...names.slice(0, MAX_LEGEND_GROUPS).map((name, index) => createLegendItem(getClassStyle(index), name || "none")),
      omittedCount > 0 ? `and ${omittedCount} more` : "",
    ],
  };
}

export function buildAngleLayers(angles) {
  const sortedAngles = angles.filter((angle) => angle !== null).sort((a, b) => a - b);
  const [min, max] = [sortedAngles[0], sortedAngles.at(-1)];
  const shades = angles.map((angle) => (angle === null ? -1 : Math.round((SHADE_COUNT * (angle - min)) / (max - min))));
  const getStyle = (shade) => ({ ...getClassStyle(UNLABELED), ...(shade >= 0 && { color: interpolateViridis(shade / SHADE_COUNT) }) });
  const colorBar = createElement("span", { className: "color-bar" });
  colorBar.style.background = `linear-gradient(to right, ${[0, 0.25, 0.5, 0.75, 1].map(interpolateViridis)})`;
  return {
    layers: groupRows(shades).map(([shade, rows]) => ({ style: getStyle(shade), rows })),
    legend: [createElement("span", { className: "legend-item" }, `${+min.toFixed(1)}°`, colorBar, `${+max.toFixed(1)}°`)],
  };
}
