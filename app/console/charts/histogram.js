import { formatNumber } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Plot } from "./plot.js";
import { computeExtent } from "./scale.js";

export function Histogram({ label, name, edges, counts }) {
  const points = counts.map((rowCount, index) => ({
    x: (edges[index] + edges[index + 1]) / 2,
    y: rowCount,
    text: `${formatNumber(edges[index])} to ${formatNumber(edges[index + 1])}\nRows: ${formatNumber(rowCount)}`,
  }));
  const renderBars = (scaleX, scaleY) => html`
    <g class="series-0">
      ${counts.map((rowCount, index) => html`
        <rect x=${scaleX(edges[index]) + 0.5} width=${Math.max(1, scaleX(edges[index + 1]) - scaleX(edges[index]) - 1)}
          y=${scaleY(rowCount)} height=${scaleY(0) - scaleY(rowCount)} rx="1.5" />`)}
    </g>`;
  const x = { name, domain: computeExtent(edges) };
  const y = { name: "Rows", domain: [0, 1.05 * Math.max(...counts) || 1] };
  return html`<${Plot} label=${label} x=${x} y=${y} points=${points}>${renderBars}<//>`;
}
