// One echo plotted over its nearest examples, with a uPlot chart for each channel, or a clip beside them.

import { createElement } from "./dom.js";
import { createSpectrogramHook } from "./spectrograms.js";
import { palette } from "./theme.js";

const DYNAMIC_RANGE_DB = 80;
const FONT = "11px system-ui, sans-serif";

const toDecibels = (value) => 20 * Math.log10(Math.abs(value));
const findMaximum = (values) => values.reduce((max, value) => Math.max(max, value), -Infinity);
const formatTick = (value) => (value && (Math.abs(value) < 1e-3 || Math.abs(value) >= 1e5) ? value.toExponential(1) : `${+value.toPrecision(6)}`);

export class EchoPlots {
  #charts = [];
  #zoomRange = null; // Kept while other echoes are selected, so that they can be compared.
  #resizeObserver = new ResizeObserver(() => this.#charts.forEach((chart) => chart.setSize(getSize(chart.root.parentElement))));

  /** `onZoom(isZoomed)` is called when the x range changes. */
  constructor(container, onZoom) {
    this.container = container;
    this.onZoom = onZoom;
  }

  /** Replace the charts with `children`. */
  clear(...children) {
    this.#resizeObserver.disconnect();
    for (const chart of this.#charts.splice(0)) chart.destroy();
    this.container.replaceChildren(...children);
  }

  /** `traces` are {positions, channels, color}. The last is the selected echo, and gives the axis labels. */
  render(traces, isDecibels) {
    const { channels, channelNames, axisLabel, isNormalized } = traces.at(-1);
    const values = traces.flatMap((trace) => trace.channels.flat());
    const peak = findMaximum(values.map(Math.abs)) || 1;
    const floor = toDecibels(peak) - DYNAMIC_RANGE_DB;
    const convert = isDecibels ? (value) => Math.max(floor, toDecibels(value)) : (value) => value;
    // All channels share one y range, so that their ratios show.
    const min = -findMaximum(values.map((value) => -convert(value)));
    const yRange = isDecibels ? [min - 1, toDecibels(peak) + 3] : [1.05 * Math.min(0, min), 1.05 * peak];
    const linearLabel = (min < 0 ? "amplitude" : "magnitude") + (isNormalized ? " / RMS" : "");
    const yLabel = isDecibels ? (isNormalized ? "dB re RMS" : "magnitude (dB)") : linearLabel;
    const frames = channels.map((_, index) => createElement("div", { role: "img", ariaLabel: `${yLabel} against ${axisLabel}, channel ${index}` }));
    this.clear(...frames);
    frames.forEach((frame, index) => {
      const data = uPlot.join(traces.map((trace) => [trace.positions, trace.channels[index].map(convert)]));
      const options = {
        ...getSize(frame),
        padding: [8, 12, 0, 0],
        legend: { show: false },
        scales: { x: { time: false, range: (chart) => this.#zoomRange ?? [chart.data[0][0], chart.data[0].at(-1)] }, y: { range: yRange } },
        axes: [createAxis(axisLabel, 22), { ...createAxis(yLabel, 48), space: 22 }],
        series: [{}, ...traces.map(({ color }) => ({ stroke: color ? `${color}b0` : palette.text, width: color ? 1.2 : 1.7, spanGaps: true, points: { show: false } }))],
        cursor: this.#cursorOptions,
        hooks: { setSelect: [(chart) => this.#zoomToSelection(chart)], setCursor: [(chart) => showReadout(chart, readout, name)] },
      };
      const name = channels.length > 1 ? (channelNames?.[index] ?? `channel ${index}`) : "";
      const readout = frame.appendChild(createElement("small", { className: "readout" }, name));
      this.#charts.push(new uPlot(options, data, frame));
      this.#resizeObserver.observe(frame);
    });
  }

  /** `clips` are {levels, extent, timeLabel, binLabel, title}. They share one time scale. */
  renderSpectrograms(clips) {
    const duration = findMaximum(clips.map(({ extent }) => extent[1]));
    const frames = clips.map(({ title, binLabel, timeLabel }) => createElement("div", { role: "img", ariaLabel: `${title}: ${binLabel} against ${timeLabel}` }));
    this.clear(...frames);
    clips.forEach((clip, index) => {
      const options = {
        ...getSize(frames[index]),
        padding: [18, 12, 0, 0],
        legend: { show: false },
        scales: { x: { time: false, range: () => this.#zoomRange ?? [0, duration] }, y: { range: clip.extent.slice(2) } },
        axes: [createAxis(clip.timeLabel, 22), { ...createAxis(clip.binLabel, 40), space: 22 }],
        series: [{}, { points: { show: false } }],
        cursor: this.#cursorOptions,
        hooks: { setSelect: [(chart) => this.#zoomToSelection(chart)], draw: [createSpectrogramHook(clip)] },
      };
      frames[index].append(createElement("small", { className: "caption" }, clip.title));
      this.#charts.push(new uPlot(options, [[0, duration], clip.extent.slice(2)], frames[index]));
      this.#resizeObserver.observe(frames[index]);
    });
  }

  /** Show the x range [min, max] in all charts, or the whole axis if `range` is null. */
  zoom(range) {
    this.#zoomRange = range;
    for (const chart of this.#charts) chart.setData(chart.data);
    this.onZoom(range !== null);
  }

  get #cursorOptions() {
    return { y: false, points: { show: false }, drag: { dist: 4, setScale: false }, bind: { dblclick: () => () => this.zoom(null) } };
  }

  #zoomToSelection(chart) {
    const { left, width } = chart.select;
    chart.setSelect({ width: 0, height: 0 }, false);
    if (width) this.zoom([left, left + width].map((pixel) => chart.posToVal(pixel, "x")));
  }
}

const getSize = (frame) => ({ width: frame.clientWidth, height: frame.clientHeight });

function createAxis(label, size) {
  const line = { stroke: palette.grid, width: 1 };
  const values = (_, ticks) => ticks.map(formatTick);
  return { label, size, values, labelSize: 15, gap: 2, font: FONT, labelFont: FONT, stroke: palette.muted, grid: line, ticks: { ...line, size: 4 } };
}

/** Show the selected echo's value under the cursor. */
function showReadout({ cursor, data }, element, channelName) {
  const [x, y] = [data[0][cursor.idx], data.at(-1)[cursor.idx]];
  element.textContent = [channelName, y == null ? "" : `(${+x.toPrecision(5)}, ${+y.toPrecision(3)})`].join(" ");
}
