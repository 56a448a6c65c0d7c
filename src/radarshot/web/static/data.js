// The description of the data, the read options, the added files and the notices.

import { $, createElement, renderIfChanged, renderRows } from "./dom.js";

const HEADINGS = {
  loading: "Reading the echoes…",
  failed: "The data cannot be read yet",
  empty: "View your echoes, label a few, and test the recognizer",
};

function createField({ name, help, choices, value, placeholder }) {
  const input = choices
    ? createElement("select", { name }, ...["", ...choices].map((choice) => new Option(choice || "not set", choice)))
    : createElement("input", { name, placeholder, autocomplete: "off" });
  input.value = value;
  const title = createElement("b", {}, name[0].toUpperCase() + name.slice(1).replaceAll("_", " "));
  return createElement("label", { className: "option" }, title, createElement("small", {}, help), input);
}

const createSubmitButton = (text) => createElement("button", { className: "primary", value: "submit" }, text);

/** The requested options, the others collapsed, and the buttons. */
function createOptionsForm(options, ...extraButtons) {
  const { true: requested = [], false: others = [] } = Object.groupBy(options, (option) => option.requested);
  const details = createElement("details", {}, createElement("summary", {}, "Other options"), createElement("div", {}, ...others.map(createField)));
  if (requested.some(({ name }) => name === "pattern")) {
    // This pattern takes no label from any path.
    const onclick = ({ target }) => (target.form.elements.pattern.value = "*");
    extraButtons.unshift(createElement("button", { value: "submit", onclick }, "Start unlabeled"));
  }
  return [...requested.map(createField), details, createElement("div", { className: "bar" }, createSubmitButton("Read"), ...extraButtons)];
}

/** Ask for the options that uploaded files need. Resolves to their values, or to null on Cancel. */
export function promptForOptions({ message, options }) {
  const [dialog, form] = [$("#options-dialog"), $("#options-dialog form")];
  const fields = createOptionsForm(options, createElement("button", {}, "Cancel"));
  form.replaceChildren(createElement("h2", {}, HEADINGS.failed), createElement("p", {}, message), ...fields);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? new FormData(form) : null);
  });
}

/** `sendEdit(path, body)` posts a change. */
export function renderData({ stage, loadError, options, facts, warnings, notices, addedFiles }, sendEdit) {
  $("#welcome").hidden = stage === "ready";
  $("main").hidden = stage !== "ready";
  (stage === "ready" ? $("#try") : $("#welcome")).append($("#errors"));
  $("#welcome h2").textContent = HEADINGS[stage] ?? "";
  $("#load-error").textContent = loadError ?? "";
  $("#first-files").hidden = stage !== "empty";
  $("#reload").hidden = !options.length;

  renderIfChanged($("#required-options"), [stage, options], () => (stage === "failed" && options.length ? createOptionsForm(options) : []));
  renderIfChanged($("#options"), options, () => [...options.map(createField), createSubmitButton("Read again")]);
  renderRows($("#facts"), Object.entries(facts));
  renderIfChanged($("#warnings"), warnings, () => warnings.map((text) => createElement("p", { className: "warning" }, text)));
  renderIfChanged($("#added-files"), addedFiles, () =>
    Object.entries(addedFiles).map(([name, title]) => {
      const button = { className: "icon", title: "Remove", ariaLabel: `Remove ${title}`, onclick: () => sendEdit("files/remove", { name }) };
      return createElement("li", {}, createElement("bdi", { title }, title), createElement("button", button, "×"));
    }),
  );
  renderIfChanged($("#notices"), notices, () =>
    notices.map(({ id, text, action, actionText, dismissText }) => {
      const buttons = [createElement("button", { onclick: () => sendEdit("notices/dismiss", { notice_id: id }) }, dismissText)];
      if (action) buttons.push(createElement("button", { onclick: () => sendEdit(action) }, actionText));
      return createElement("div", { className: "warning bar" }, createElement("p", { className: "spacer" }, text), ...buttons);
    }),
  );
}

/** Resolves to the [relative path, file] pairs of a drop, directories included. */
export async function listDroppedFiles(dataTransfer) {
  const items = [...dataTransfer.items].filter((item) => item.kind === "file");
  const lists = items.map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? walkEntry(entry) : [[file.name, file]];
  });
  return (await Promise.all(lists)).flat();
}

async function walkEntry(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((resolve, reject) => entry.file(resolve, reject))]];
  const [reader, files] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) {
    files.push(...(await Promise.all(batch.map(walkEntry))).flat());
  }
  return files;
}
