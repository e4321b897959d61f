import { formatNumber } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Legend, Plot } from "./plot.js";
import { computeExtent, padDomain } from "./scale.js";

const MAX_POINTS_WITH_MARKERS = 12;

/**
 * A chart of one or two lines. Each of `series` is `{name, xs, ys}`, with optional `lows` and `highs` for a band,
 * `getNote(index)` for extra tooltip text, and `isReference` for a dashed reference line.
 */
export function LineChart({ label, series, x, y }) {
  const xAxis = { domain: computeExtent(series.flatMap(({ xs }) => xs)), ...x };
  const yValues = series.flatMap(({ ys, lows = [], highs = [] }) => [ys, lows, highs].flat());
  const yAxis = { domain: padDomain(computeExtent(yValues)), ...y };
  const dataSeries = series.filter(({ isReference }) => !isReference);
  const getClassName = (line) => (line.isReference ? "reference-line" : `series-${dataSeries.indexOf(line)}`);
  const getDefinedIndices = (line) => [...line.xs.keys()].filter((index) => line.ys[index] !== null);
  const formatAxisValue = (axis, value) =>
    `${axis.name}: ${(axis.formatTooltip ?? axis.format ?? formatNumber)(value)}`;
  const points = dataSeries.flatMap((line) =>
    getDefinedIndices(line).map((index) => ({
      x: line.xs[index],
      y: line.ys[index],
      text: [
        dataSeries.length > 1 && line.name,
        formatAxisValue(yAxis, line.ys[index]),
        formatAxisValue(xAxis, line.xs[index]),
        line.getNote?.(index),
      ]
        .filter(Boolean)
        .join("\n"),
    })),
  );

  function renderLine(line, scaleX, scaleY) {
    const toCoordinates = (ys) =>
      getDefinedIndices(line).map((index) => `${scaleX(line.xs[index]).toFixed(1)},${scaleY(ys[index]).toFixed(1)}`);
    const hasMarkers = !line.isReference && line.xs.length <= MAX_POINTS_WITH_MARKERS;
    return html`
      <g class=${getClassName(line)}>
        ${line.lows && html`
          <polygon class="band"
            points=${[...toCoordinates(line.highs), ...toCoordinates(line.lows).reverse()].join(" ")} />`}
        <polyline points=${toCoordinates(line.ys).join(" ")} />
        ${hasMarkers && getDefinedIndices(line).map((index) => html`
          <circle cx=${scaleX(line.xs[index])} cy=${scaleY(line.ys[index])} r="3" />`)}
      </g>`;
  }
  return html`
    <${Plot} label=${label} x=${xAxis} y=${yAxis} points=${points}>
      ${(scaleX, scaleY) => series.map((line) => renderLine(line, scaleX, scaleY))}
    <//>
    ${series.length > 1 && html`<${Legend} entries=${series.map((line) => [line.name, getClassName(line)])} />`}`;
}
