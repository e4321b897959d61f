import { formatCount, formatNumber } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Plot } from "./plot.js";
import { computeExtent, padDomain } from "./scale.js";

/** Actual against predicted values. A perfect model's points lie on the diagonal. */
export function PredictionScatter({ rows, actual, predicted }) {
  const domain = padDomain(computeExtent([...actual, ...predicted]), 0.03);
  const [low, high] = domain;
  const points = rows
    .map((row, index) => ({
      x: predicted[index],
      y: actual[index],
      text: [
        `Row ${formatCount(row + 1)}`,
        `Actual: ${formatNumber(actual[index])}`,
        `Predicted: ${formatNumber(predicted[index])}`,
      ].join("\n"),
    }))
    .sort((a, b) => a.x - b.x);
  const renderPoints = (scaleX, scaleY) => html`
    <line class="reference-line" x1=${scaleX(low)} y1=${scaleY(low)} x2=${scaleX(high)} y2=${scaleY(high)} />
    <g class="dots series-0">${points.map(({ x, y }) => html`<circle cx=${scaleX(x)} cy=${scaleY(y)} r="2.5" />`)}</g>`;
  return html`
    <${Plot} label="Actual against predicted values" x=${{ name: "Predicted", domain }} y=${{ name: "Actual", domain }}
      points=${points}>${renderPoints}<//>`;
}
