// The page's state, and the effect of each control and key on it.

import { fetchJson, sendRequest } from "./api.js";
import { listDroppedFiles, promptForOptions, renderData } from "./data.js";
import { $, createElement, formatCount, formatProbability, renderIfChanged, reportErrors, showMessage } from "./dom.js";
import { buildAngleLayers, buildClassLayers, buildGroupLayers } from "./layers.js";
import { EchoMap } from "./map.js";
import { UNLABELED, createLegendItem, getClassStyle } from "./markers.js";
import { EchoPlots } from "./plots.js";
import { QueryPanel } from "./queries.js";
import { listTargets, renderTargets } from "./targets.js";
import { palette, toggleTheme } from "./theme.js";

const POLL_MILLISECONDS = { busy: 40, following: 120, idle: 500 };
const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM_FACTOR = 1.5;

let state = null; // the latest response of api/state
let dataset = { revision: "", ids: [], angles: {} }; // always of the same revision as `state`
let mapVersion = null;
let targets = [];
/** Rows of the dataset, or IDs of queries. The last one is plotted. */
let selection = { rows: [], queryIds: [] };
let plottedEcho = null;
let pollNow = () => {};

const map = new EchoMap($("#map"), (rows) => select({ rows }));
const queryPanel = new QueryPanel((queryIds) => select({ queryIds }));
const plots = new EchoPlots($("#plots"), (isZoomed) => ($("#reset-zoom").hidden = !isZoomed));

// Rendering

const isOutdated = ({ runId, version }) => state?.runId === runId && version <= state.version;

async function setState(next) {
  if (isOutdated(next)) return;
  const nextDataset = next.datasetRevision === dataset.revision ? dataset : await fetchJson("dataset");
  if (isOutdated(next) || nextDataset.revision !== next.datasetRevision) return; // The next poll catches up.
  const [previous, previousDataset] = [state, dataset];
  [state, dataset, targets] = [next, nextDataset, listTargets(next)];
  if (dataset !== previousDataset && selection.rows.length) {
    // The same echoes stay selected, although their rows may have changed.
    const rowsById = new Map(dataset.ids.map((id, row) => [id, row]));
    select({ rows: selection.rows.map((row) => rowsById.get(previousDataset.ids[row])).filter((row) => row !== undefined) });
  }
  renderState();
  if (mapVersion !== state.mapVersion || previous?.runId !== state.runId) {
    ({ version: mapVersion, x: map.x, y: map.y } = await fetchJson("map"));
  }
  renderMap();
  if (state.resultVersion !== previous?.resultVersion || state.undo !== previous.undo) loadSelectedEcho();
}

function renderState() {
  document.title = `${state.title} · radarshot`;
  $("#title").textContent = state.title;
  for (const action of ["undo", "redo"]) Object.assign($(`#${action}`), { disabled: !state[action], title: state[action] ?? "" });
  $("#downloads-button").disabled = !state.labels.length;
  $("#next").disabled = !state.suggestions.length;
  $("#directory").textContent = state.directory;
  queryPanel.setState(state);
  renderStatus();
  renderData(state, sendEdit);
  renderTargets(state, targets, targetActions);
}

function renderStatus() {
  $("#status").textContent = state.status ?? (state.undo ? `Saved: ${state.undo}` : "");
  document.body.ariaBusy = Boolean(state.status) || pendingEditCount > 0;
}

function renderMap() {
  const attributes = ["target", ...(dataset.groups ? ["group"] : []), ...Object.keys(dataset.angles)];
  renderIfChanged($("#color-by"), attributes, () => attributes.map((name) => new Option(name, name, false, name === $("#color-by").value)));
  const attribute = $("#color-by").value;
  const { layers, legend } =
    attribute === "target" ? buildClassLayers(state) : attribute === "group" ? buildGroupLayers(dataset.groups) : buildAngleLayers(dataset.angles[attribute]);
  Object.assign(map, { layers, suggestedRows: state.suggestions });
  map.requestDraw();
  $("#legend").replaceChildren(...legend);
  $("#map-placeholder").hidden = map.x.length > 0;
  $("#map-placeholder").textContent = state.labels.length ? "Computing the map…" : "Enrolled echoes appear here.";
}

function select({ rows = [], queryIds = [] }) {
  selection = { rows, queryIds };
  map.setSelection(rows);
  if (!queryIds.length) queryPanel.clearSelection();
  loadSelectedEcho();
}

let echoRequestCount = 0;

const loadSelectedEcho = reportErrors(async () => {
  const [{ rows, queryIds }, requestNumber] = [selection, ++echoRequestCount];
  const count = rows.length + queryIds.length;
  $("#label-form fieldset").disabled = !count;
  $("#label").textContent = (queryIds.length ? "Enroll" : "Label") + (count > 1 ? ` ${formatCount(count)}` : "");
  $("#unlabel").hidden = rows.every((row) => state.labels[row] === UNLABELED);
  $("#accept").hidden = !listPredictedRows().length;
  const echo = count ? await fetchJson(rows.length ? `echoes/${dataset.ids[rows.at(-1)]}` : `queries/${queryIds.at(-1)}`) : null;
  if (requestNumber !== echoRequestCount) return;
  plottedEcho = echo;
  $("#echo-name").textContent = echo ? echo.source + (count > 1 ? ` and ${formatCount(count - 1)} more` : "") : "No echo is selected";
  $("#echo-details").textContent = echo ? [describeLabel(echo), ...echo.details].filter(Boolean).join(" · ") : "";
  renderPlots();
});

const MAX_DRAWN_CLIPS = 3; // They fit in one row.

function renderPlots() {
  const isClip = Boolean(plottedEcho?.levels);
  const neighbors = isClip ? [] : (plottedEcho?.neighbors ?? []); // Spectrograms have captions instead of a legend.
  const getStyle = ({ label }) => getClassStyle(state.classNames.indexOf(label));
  $("#plot-controls").hidden = !plottedEcho;
  $("#neighbors").replaceChildren(
    neighbors.length ? createLegendItem({ ...getClassStyle(UNLABELED), color: palette.text }, "this echo, and its nearest examples:") : "",
    ...neighbors.map((neighbor) => createLegendItem(getStyle(neighbor), neighbor.label, { title: neighbor.source })),
  );
  if (!plottedEcho) return plots.clear(createElement("p", { className: "muted" }, "Click an echo on the map, or drag around several."));
  $("#decibels").parentElement.hidden = isClip;
  if (isClip) {
    const examples = plottedEcho.neighbors.slice(0, MAX_DRAWN_CLIPS - 1).map((one) => ({ ...one, title: `example of ${one.label}` }));
    return plots.renderSpectrograms([{ ...plottedEcho, title: "this clip" }, ...examples]);
  }
  const traces = neighbors.map((neighbor) => ({ ...neighbor, color: getStyle(neighbor).color }));
  plots.render([...traces.reverse(), plottedEcho], $("#decibels").checked);
}

function describeLabel({ label, answer }) {
  if (label !== null) return `labeled ${label}`;
  if (!answer) return "";
  return answer.label === null ? `unknown, nearest ${answer.nearest}` : `predicted ${answer.label}, ${formatProbability(answer.probability)}`;
}

// Editing

let editQueue = Promise.resolve();
let pendingEditCount = 0;

/** Post an edit after the previous ones, so that fast keystrokes take effect in order. */
function sendEdit(path, body = {}) {
  document.body.ariaBusy = ++pendingEditCount > 0;
  const send = async () => {
    showMessage(null);
    await setState(await fetchJson(path, body));
  };
  editQueue = editQueue.then(reportErrors(send)).then(() => {
    pendingEditCount--;
    renderStatus();
    pollNow();
  });
}

function labelRows(rows, getName) {
  if (rows.length) sendEdit("labels", { labels: Object.fromEntries(rows.map((row) => [dataset.ids[row], getName(row)])) });
}

function labelSelection(name) {
  if (selection.queryIds.length) sendEdit("queries/enroll", { ids: selection.queryIds, label: name });
  else labelRows(selection.rows, () => name);
}

/** The selected rows that have no label, and a prediction other than unknown. */
const listPredictedRows = () => selection.rows.filter((row) => state.labels[row] === UNLABELED && state.predictions[row] >= 0);
const acceptPredictions = () => labelRows(listPredictedRows(), (row) => state.classNames[state.predictions[row]]);
const unlabelSelection = () => labelRows(selection.rows, () => null);
const undo = () => sendEdit("undo");
const redo = () => sendEdit("redo");

function selectNextSuggestion() {
  const { suggestions } = state;
  if (suggestions.length) select({ rows: [suggestions[(suggestions.indexOf(selection.rows.at(-1)) + 1) % suggestions.length]] });
}

const targetActions = {
  label: labelSelection,
  select: (name) => select({ rows: targets.find((target) => target.name === name).rows }),
  remove: (name) => sendEdit("classes/rename", { old_name: name, new_name: null }),
  rename(name) {
    const [dialog, input] = [$("#rename-dialog"), $("#rename-dialog input")];
    input.value = name;
    dialog.returnValue = "";
    dialog.onclose = () => dialog.returnValue && sendEdit("classes/rename", { old_name: name, new_name: input.value });
    dialog.showModal();
    input.select();
  },
};

/** Upload [name, file] pairs, with the read options in `form`. Ambiguous files are sent again with more. */
const uploadFiles = reportErrors(async (path, files, form = new FormData()) => {
  if (!files.length) return;
  for (const [name, file] of files) form.append("files", file, name);
  $("#status").textContent = "Reading…";
  showMessage(null);
  queryPanel.setPaused(false);
  const response = await fetchJson(path, form).finally(renderStatus);
  await setState(response);
  pollNow();
  if (!response.question) {
    if (response.failedCount) $("#errors").scrollIntoView({ block: "nearest" });
    return;
  }
  const options = await promptForOptions(response.question);
  const ambiguousNames = new Set(response.question.files);
  if (options) uploadFiles(path, files.filter(([name]) => ambiguousNames.has(name)), options);
});

async function downloadFile(name) {
  $("#downloads").hidePopover();
  await editQueue;
  showMessage("Preparing the file…");
  const href = URL.createObjectURL(await (await sendRequest(`download/${name}`)).blob());
  createElement("a", { href, download: name }).click();
  showMessage(null);
}

// Controls

$("#message button").onclick = () => showMessage(null);
$("#undo").onclick = undo;
$("#redo").onclick = redo;
$("#theme").onclick = toggleTheme;
$("#next").onclick = selectNextSuggestion;
$("#accept").onclick = acceptPredictions;
$("#unlabel").onclick = unlabelSelection;
$("#color-by").onchange = renderMap;
$("#decibels").onchange = renderPlots;
$("#reset-zoom").onclick = () => plots.zoom(null);
$("#errors button").onclick = () => sendEdit("errors/clear");
$("#endpoint").textContent = new URL("api/identify", location.href);
$("#label-form").onsubmit = (event) => {
  event.preventDefault();
  labelSelection($("#name").value);
  $("#name").value = "";
  $("#map").focus({ preventScroll: true });
};
$("#required-options").onsubmit = $("#options").onsubmit = (event) => {
  event.preventDefault();
  sendEdit("options", Object.fromEntries(new FormData(event.target)));
};
for (const button of document.querySelectorAll("[data-zoom]")) button.onclick = () => map.zoom(+button.dataset.zoom);
for (const button of document.querySelectorAll("[data-download]")) button.onclick = reportErrors(() => downloadFile(button.dataset.download));
for (const input of document.querySelectorAll("[data-upload]")) {
  input.onchange = () => {
    uploadFiles(input.dataset.upload, [...input.files].map((file) => [file.name, file]));
    input.value = "";
  };
}
document.ondragover = document.ondragleave = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
};
document.ondrop = reportErrors(async (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  const isQuery = state.stage === "ready" && !event.target.closest("#more-files");
  uploadFiles(isQuery ? "queries" : "files", await listDroppedFiles(event.dataTransfer));
});
document.addEventListener("themechange", () => {
  if (state) for (const render of [renderState, renderMap, renderPlots, () => queryPanel.render()]) render();
});

// Keys

const SHORTCUTS = {
  n: selectNextSuggestion,
  l: () => $("#name").focus(),
  y: acceptPredictions,
  u: undo,
  g: () => map.growSelection(),
  delete: unlabelSelection,
  "+": () => map.zoom(ZOOM_FACTOR),
  "-": () => map.zoom(1 / ZOOM_FACTOR),
  0: () => map.zoom(0),
  "?": () => $("#keys").togglePopover(),
};
for (let index = 0; index < 9; index++) SHORTCUTS[index + 1] = () => index < targets.length && labelSelection(targets[index].name);
const REPEATABLE_KEYS = new Set(["n", "+", "-", ...Object.keys(ARROW_DIRECTIONS)]);

/** Whether the key begins a target's name. With answers selected, every character does. */
function isNameInput({ key, shiftKey, ctrlKey, metaKey }) {
  if (ctrlKey || metaKey || !/^(\S|Process|Dead)$/u.test(key)) return false;
  if (selection.queryIds.length) return true;
  return selection.rows.length > 0 && (!(key.toLowerCase() in SHORTCUTS) || (shiftKey && /\p{L}/u.test(key)));
}

function findShortcut({ key, target, shiftKey, ctrlKey, metaKey, altKey }) {
  if (ctrlKey || metaKey) return { z: shiftKey ? redo : undo, y: redo }[key.toLowerCase()];
  if (key in ARROW_DIRECTIONS) return target === $("#map") && (() => map.moveSelection(ARROW_DIRECTIONS[key], shiftKey));
  return !altKey && SHORTCUTS[key.toLowerCase()];
}

document.onkeydown = (event) => {
  if (event.key === "Escape" && event.target === $("#name")) $("#map").focus();
  if (!state || event.target.matches("input:not([type=checkbox], [type=file]), dialog *, select:not([multiple])")) return;
  if (isNameInput(event)) return $("#name").focus(); // The character then goes into the field.
  const shortcut = findShortcut(event);
  if (!shortcut) return;
  event.preventDefault();
  if (!event.repeat || REPEATABLE_KEYS.has(event.key)) shortcut();
};

// Polling

for (;;) {
  try {
    const next = await fetchJson(`state?seen=${state ? `${state.runId}-${state.version}` : ""}`);
    if (next) await setState(next);
    await queryPanel.refresh();
  } catch (error) {
    $("#status").textContent = error.message;
    if (state) state.runId = null; // Everything is fetched again when the server is back.
  }
  const activity = state?.status ? "busy" : state?.follow ? "following" : "idle";
  await new Promise((resolve) => setTimeout((pollNow = resolve), POLL_MILLISECONDS[activity]));
}
