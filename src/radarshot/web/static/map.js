// The map: a scatter plot with zoom, panning, and selection by click, lasso and keyboard.

import { resetCanvas } from "./dom.js";
import { drawMarker, getRingStyle } from "./markers.js";
import { palette } from "./theme.js";

const MARGIN_PIXELS = 26;
const HIT_RADIUS_PIXELS = 18;
const DRAG_THRESHOLD_PIXELS = 5;
const MAX_OUTLINED_COUNT = 300; // With more labeled echoes, their markers are not enlarged.

export class EchoMap {
  x = [];
  y = [];
  /** [{style, rows, isLabeled}], from back to front. */
  layers = [];
  suggestedRows = [];
  #selectedRows = [];
  #view = { zoom: 1, x: 0.5, y: 0.5 };
  #layerCache = document.createElement("canvas");
  #isCacheStale = true;
  #frameRequest = null;
  #lasso = null;

  /** `onSelect(rows)` is called with each new selection, whose last row is the active one. */
  constructor(canvas, onSelect) {
    this.canvas = canvas;
    this.onSelect = onSelect;
    new ResizeObserver(() => this.requestDraw()).observe(canvas);
    canvas.onpointerdown = (event) => this.#startDrag(event);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onwheel = (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / 300), [event.offsetX, event.offsetY]);
    };
  }

  /** Zoom by `factor` about the pixel `anchor`, or else about the active echo. A factor of 0 resets the view. */
  zoom(factor, anchor) {
    const [width, height] = this.#getScale();
    const center = [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2];
    const [x, y] = anchor ?? (this.#selectedRows.length ? this.#getTransform()(this.#selectedRows.at(-1)) : center);
    this.#view.x += ((x - center[0]) / width) * (1 - 1 / factor);
    this.#view.y += ((y - center[1]) / height) * (1 - 1 / factor);
    this.#view.zoom *= factor;
    if (this.#view.zoom <= 1) this.#view = { zoom: 1, x: 0.5, y: 0.5 };
    this.requestDraw();
  }

  /** Select the nearest point in the direction of a unit vector. */
  moveSelection([right, down], isAdditive) {
    if (!this.x.length) return;
    if (!this.#selectedRows.length) return this.onSelect([0]);
    const toPixel = this.#getTransform();
    const [startX, startY] = toPixel(this.#selectedRows.at(-1));
    const row = this.#findMinimum((row) => {
      const [x, y] = toPixel(row);
      const forward = (x - startX) * right + (y - startY) * down;
      return forward > 0 ? forward + 2 * Math.abs((x - startX) * down - (y - startY) * right) : Infinity;
    });
    if (row !== null) this.#selectRows([row], isAdditive);
  }

  /** Double the selection with the points nearest to the active one. */
  growSelection() {
    if (!this.#selectedRows.length) return;
    const [active, selected] = [this.#selectedRows.at(-1), new Set(this.#selectedRows)];
    const distances = this.x.map((x, row) => Math.hypot(x - this.x[active], this.y[row] - this.y[active]));
    const candidates = [...distances.keys()].filter((row) => !selected.has(row)).sort((a, b) => distances[a] - distances[b]);
    this.onSelect([...candidates.slice(0, selected.size), ...this.#selectedRows]);
  }

  /** Highlight `rows`, and pan to the last one if it is out of view. */
  setSelection(rows) {
    this.#selectedRows = rows;
    const [x, y] = this.#getTransform()(rows.at(-1));
    const isOutside = x < 0 || y < 0 || x > this.canvas.clientWidth || y > this.canvas.clientHeight;
    if (isOutside) Object.assign(this.#view, { x: this.x[rows.at(-1)], y: this.y[rows.at(-1)] });
    this.requestDraw(isOutside);
  }

  requestDraw(haveLayersChanged = true) {
    this.#isCacheStale ||= haveLayersChanged;
    this.#frameRequest ??= requestAnimationFrame(() => {
      this.#frameRequest = null;
      if (this.canvas.clientWidth && this.canvas.clientHeight) this.#draw();
    });
  }

  /** Pixels per unit of x and of y. */
  #getScale() {
    return [this.canvas.clientWidth, this.canvas.clientHeight].map((size) => (size - 2 * MARGIN_PIXELS) * this.#view.zoom);
  }

  /** Returns a function from a row to its pixel on the canvas. */
  #getTransform() {
    const [width, height] = this.#getScale();
    const left = this.canvas.clientWidth / 2 - this.#view.x * width;
    const top = this.canvas.clientHeight / 2 - this.#view.y * height;
    return (row) => [left + this.x[row] * width, top + this.y[row] * height];
  }

  /** Returns the row with the lowest cost below `maxCost`, or null. */
  #findMinimum(computeCost, maxCost = Infinity) {
    let bestRow = null;
    for (const row of this.x.keys()) {
      const cost = computeCost(row);
      if (cost < maxCost) [bestRow, maxCost] = [row, cost];
    }
    return bestRow;
  }

  #selectRows(rows, isAdditive) {
    const newRows = new Set(rows);
    this.onSelect(isAdditive ? [...this.#selectedRows.filter((row) => !newRows.has(row)), ...rows] : rows);
  }

  #startDrag(startEvent) {
    const isPanning = startEvent.button !== 0;
    const path = (this.#lasso = [[startEvent.offsetX, startEvent.offsetY]]);
    const endDrag = () => {
      this.canvas.onpointermove = this.canvas.onpointerup = this.#lasso = null;
      this.requestDraw(false);
    };
    this.canvas.setPointerCapture(startEvent.pointerId);
    this.canvas.onpointermove = (event) => {
      if (isPanning) {
        const [width, height] = this.#getScale();
        this.#view.x -= event.movementX / width;
        this.#view.y -= event.movementY / height;
      } else path.push([event.offsetX, event.offsetY]);
      this.requestDraw(isPanning);
    };
    this.canvas.onpointercancel = endDrag;
    this.canvas.onpointerup = (event) => {
      endDrag();
      if (!isPanning) this.#selectRows(this.#findHitRows(path), event.shiftKey);
    };
  }

  /** Returns the rows inside a lasso, or the row that was clicked. */
  #findHitRows(path) {
    const toPixel = this.#getTransform();
    const measureFromStart = ([x, y]) => Math.hypot(x - path[0][0], y - path[0][1]);
    if (path.every((point) => measureFromStart(point) < DRAG_THRESHOLD_PIXELS)) {
      const row = this.#findMinimum((row) => measureFromStart(toPixel(row)), HIT_RADIUS_PIXELS);
      return row === null ? [] : [row];
    }
    return [...this.x.keys()].filter((row) => isInsidePolygon(path, toPixel(row)));
  }

  #draw() {
    const [context, width, height] = resetCanvas(this.canvas);
    const [toPixel, selectedRows, ring] = [this.#getTransform(), this.#selectedRows, getRingStyle(false)];
    const spacing = Math.sqrt((width * height * this.#view.zoom) / this.x.length);
    const radius = Math.min(4, Math.max(1, spacing / 6));
    if (this.#isCacheStale) this.#drawLayers(toPixel, radius, width, height);
    this.#isCacheStale = false;
    context.drawImage(this.#layerCache, 0, 0, width, height);

    for (const row of this.suggestedRows) drawMarker(context, getRingStyle(true), ...toPixel(row), 9);
    if (selectedRows.length > 1) drawMarkers(context, ring, radius + 1, selectedRows, toPixel);
    if (selectedRows.length) {
      for (const ringRadius of [9, 10]) drawMarker(context, ring, ...toPixel(selectedRows.at(-1)), ringRadius);
    }
    if (this.#lasso) {
      context.beginPath();
      for (const point of this.#lasso) context.lineTo(...point);
      Object.assign(context, { fillStyle: `${palette.accent}18`, strokeStyle: palette.accent });
      context.setLineDash([]);
      context.fill("evenodd");
      context.stroke();
    }
  }

  #drawLayers(toPixel, radius, width, height) {
    const [context] = resetCanvas(this.#layerCache, width, height);
    const labeledCount = this.layers.reduce((sum, layer) => sum + (layer.isLabeled ? layer.rows.length : 0), 0);
    for (const { style, rows, isLabeled } of this.layers) {
      if (isLabeled && labeledCount < MAX_OUTLINED_COUNT) drawMarkers(context, { ...style, edgeColor: palette.text }, 5, rows, toPixel);
      else drawMarkers(context, style, isLabeled ? 1.15 * radius : radius, rows, toPixel);
    }
  }
}

/** Draw one marker at many rows. It is rendered once as a sprite, and copied at most once to each pixel. */
function drawMarkers(context, style, radius, rows, toPixel) {
  const [sprite, halfSize] = [document.createElement("canvas"), Math.ceil(1.4 * radius + 1)];
  drawMarker(resetCanvas(sprite, 2 * halfSize, 2 * halfSize)[0], style, halfSize, halfSize, radius);
  const { width, height } = context.canvas;
  const drawnPixels = new Set();
  for (const row of rows) {
    const [x, y] = toPixel(row).map(Math.round);
    if (!(x > 0 && y > 0 && x < width && y < height) || drawnPixels.has(y * width + x)) continue;
    drawnPixels.add(y * width + x);
    context.drawImage(sprite, x - halfSize, y - halfSize, 2 * halfSize, 2 * halfSize);
  }
}

/** The even-odd rule: a ray from an inside point crosses the polygon an odd number of times. */
function isInsidePolygon(polygon, [x, y]) {
  let [isInside, start] = [false, polygon.at(-1)];
  for (const end of polygon) {
    const spansY = start[1] > y !== end[1] > y;
    if (spansY && x < start[0] + ((y - start[1]) / (end[1] - start[1])) * (end[0] - start[0])) isInside = !isInside;
    start = end;
  }
  return isInside;
}
