// DOM and formatting utilities. Users' text is only ever inserted as text nodes.

export const $ = (selector) => document.querySelector(selector);
export const formatCount = (count) => count.toLocaleString("en");
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
/** An estimated probability is never shown as certain. */
export const formatProbability = (probability) => (probability > 0.99 ? ">99%" : formatPercent(probability));

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const renderedInputs = new WeakMap();

/** Rebuild the children of `element` only if `inputs` changed, so that focus and typed text survive. */
export function renderIfChanged(element, inputs, buildChildren) {
  const serialized = JSON.stringify([inputs, document.documentElement.dataset.theme]);
  if (renderedInputs.get(element) !== serialized) element.replaceChildren(...buildChildren());
  renderedInputs.set(element, serialized);
}

/** Render [name, value] pairs into a description list. */
export function renderRows(element, rows) {
  renderIfChanged(element, rows, () => rows.flatMap(([name, value]) => [createElement("dt", {}, name), createElement("dd", {}, value)]));
}

/** Show `text` at the bottom of the window, or hide the message if it is null. */
export function showMessage(text) {
  $("#message span").textContent = text ?? "";
  $("#message").hidden = !text;
}

/** Wrap an event handler so that its error is shown as a message. */
export const reportErrors = (handler) => async (...args) => {
  try {
    await handler(...args);
  } catch (error) {
    showMessage(error.message);
  }
};

/** Clear and size `canvas`. Returns its context, scaled to CSS pixels, and its width and height. */
export function resetCanvas(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return [context, width, height];
}
