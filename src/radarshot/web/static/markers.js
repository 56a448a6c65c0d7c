// Marker styles. Classes differ in both color and shape, so that they do not depend on color vision.

import { createElement, resetCanvas } from "./dom.js";
import { palette } from "./theme.js";

const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [234, 220, 30]];

/** A regular polygon, rotated by a fraction of one corner and scaled to about the area of the circle. */
const createPolygon = (cornerCount, rotation, scale) => (path, x, y, radius) => {
  for (let corner = 0; corner < cornerCount; corner++) {
    const angle = (2 * Math.PI * (corner + rotation)) / cornerCount;
    path.lineTo(x + scale * radius * Math.sin(angle), y - scale * radius * Math.cos(angle));
  }
  path.closePath();
};

function traceCircle(path, x, y, radius) {
  path.arc(x, y, radius, 0, 2 * Math.PI);
}

function traceCross(path, x, y, radius) {
  for (const slope of [-0.8, 0.8]) {
    path.moveTo(x - 0.8 * radius, y - slope * radius);
    path.lineTo(x + 0.8 * radius, y + slope * radius);
  }
}

const SHAPES = [traceCircle, createPolygon(4, 0.5, 1.25), createPolygon(3, 0, 1.35), createPolygon(4, 0, 1.3), createPolygon(3, 0.5, 1.35)];

/** In `labels` and `predictions`, beside the class indices: no label or prediction, and an unknown class. */
export const UNLABELED = -1;
export const UNKNOWN = -2;

export function getClassStyle(classIndex) {
  if (classIndex === UNLABELED) return { color: palette.neutral, shape: traceCircle };
  if (classIndex === UNKNOWN) return { color: palette.muted, shape: traceCross, isOutline: true };
  return { color: palette.classes[classIndex % palette.classes.length], shape: SHAPES[classIndex % SHAPES.length] };
}

/** The ring around a selected echo or, if dashed, a suggested one. */
export const getRingStyle = (isDashed) => ({ color: palette.text, shape: traceCircle, isOutline: true, dashes: isDashed ? [3, 2] : [] });

export function interpolateViridis(fraction) {
  const position = fraction * (VIRIDIS.length - 1);
  const [low, high] = [VIRIDIS[Math.floor(position)], VIRIDIS[Math.ceil(position)]];
  return `rgb(${low.map((value, band) => Math.round(value + (high[band] - value) * (position % 1)))})`;
}

export function drawMarker(context, { color, shape, isOutline, dashes = [], edgeColor, opacity = 1 }, x, y, radius) {
  context.beginPath();
  shape(context, x, y, radius);
  Object.assign(context, { globalAlpha: opacity, fillStyle: color, strokeStyle: edgeColor ?? color, lineWidth: 1.3 });
  context.setLineDash(dashes);
  if (!isOutline) context.fill();
  if (isOutline || edgeColor) context.stroke();
}

/** A marker beside its name, for lists and legends. */
export function createLegendItem(style, name, { tag = "span", radius = 6.5, ...properties } = {}) {
  const canvas = createElement("canvas", { className: "marker" });
  drawMarker(resetCanvas(canvas, 20, 20)[0], style, 10, 10, radius);
  return createElement(tag, { className: "legend-item", ...properties }, canvas, createElement("bdi", {}, name));
}
