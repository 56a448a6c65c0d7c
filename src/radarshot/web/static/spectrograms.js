// A clip beside its nearest examples, as spectrograms on uPlot's axes.

// Five stops of matplotlib's "magma", as in the command line's plots.
const COLOR_STOPS = [[0, 0, 4], [81, 18, 124], [183, 55, 121], [252, 137, 97], [252, 253, 191]];

function getColor(level) {
  const position = (level / 255) * (COLOR_STOPS.length - 1);
  const index = Math.min(Math.floor(position), COLOR_STOPS.length - 2);
  return COLOR_STOPS[index].map((value, part) => value + (position - index) * (COLOR_STOPS[index + 1][part] - value));
}

/** Returns a uPlot draw hook for {levels, extent}. `levels` are rows of 0 to 255, from the lowest bin. */
export function createSpectrogramHook({ levels, extent: [start, stop, low, high] }) {
  const pixels = Uint8ClampedArray.from(levels.toReversed().flatMap((row) => row.flatMap((level) => [...getColor(level), 255])));
  const image = new OffscreenCanvas(levels[0].length, levels.length);
  image.getContext("2d").putImageData(new ImageData(pixels, image.width), 0, 0);
  return (chart) => {
    const [left, right] = [start, stop].map((time) => chart.valToPos(time, "x", true));
    const [bottom, top] = [low, high].map((bin) => chart.valToPos(bin, "y", true));
    const { ctx: context, bbox } = chart;
    context.save();
    context.beginPath();
    context.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    context.clip();
    context.drawImage(image, left, top, right - left, bottom - top);
    context.restore();
  };
}
