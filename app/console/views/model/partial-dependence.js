// Partial dependence: the mean prediction when one column is set to the same value in every row.

import { BarChart } from "../../charts/bars.js";
import { LineChart } from "../../charts/lines.js";
import { AsyncContent } from "../../components/feedback.js";
import { SelectField, toOptions } from "../../components/fields.js";
import { Card } from "../../components/layout.js";
import { withQuery } from "../../lib/api.js";
import { useFetch } from "../../lib/async-hooks.js";
import { formatNumber, formatPercent } from "../../lib/format.js";
import { html, useState } from "../../lib/preact.js";
import { replaceRoute } from "../../lib/routes.js";

const WEEK_MS = 7 * 86_400_000;

/** Parses to epoch milliseconds. A timestamp without a zone is treated as UTC, so that it displays unchanged. */
const parseTimestamp = (text) => Date.parse(/T[\d:.]+$/.test(text) ? `${text}Z` : text);

function makeTimeAxis(timestamps) {
  const labelLength = timestamps.at(-1) - timestamps[0] > WEEK_MS ? 10 : 16;
  return {
    format: (timestamp) => new Date(timestamp).toISOString().slice(0, labelLength).replace("T", " "),
    tickSpacing: 10 * labelLength,
  };
}

function DependenceChart({ dependence: { column, type, values }, line, target }) {
  const isRegression = line.label === null;
  const y = isRegression
    ? { name: target }
    : {
        name: `Probability of ${line.label}`,
        format: (probability) => `${formatNumber(100 * probability)}%`,
        formatTooltip: formatPercent,
      };
  const format = y.formatTooltip ?? formatNumber;
  const definedValues = values.filter((value) => value !== null);
  const xs = type === "datetime" ? definedValues.map(parseTimestamp) : definedValues;
  if (type === "category" || !xs.every(Number.isFinite)) {
    const bars = values.map((value, index) => ({ name: value ?? "(missing)", value: line.mean[index] }));
    return html`<h3>${y.name}</h3><${BarChart} label="Partial dependence" bars=${bars} format=${format} />`;
  }
  const [ys, lows, highs] = [line.mean, line.low, line.high].map((series) => series.slice(0, xs.length));
  const x = { name: column, ...(type === "datetime" && makeTimeAxis(xs)) };
  return html`
    <${LineChart} label="Partial dependence" series=${[{ xs, ys, lows, highs }]} x=${x} y=${y} />
    <p class="hint">
      The band spans the 10th to 90th percentile of the predictions.
      ${definedValues.length < values.length && ` For a missing value, the mean is ${format(line.mean.at(-1))}.`}
    </p>`;
}

export function PartialDependenceCard({ model, apiPath, column, getHref }) {
  const result = useFetch(withQuery(`${apiPath}/partial_dependence`, { column }), { keepPrevious: true });
  const [label, setLabel] = useState();
  const lines = result.data?.lines ?? [];
  const line = lines.find((classLine) => classLine.label === label) ?? lines[0];
  return html`
    <${Card} title="Partial dependence"
      description="The mean prediction as one feature varies and the others are held fixed.">
      <div class="fields half-width">
        <${SelectField} label="Column" options=${toOptions(model.features)} value=${column}
          onChange=${(name) => replaceRoute(getHref(name))} />
        ${lines.length > 1 && html`
          <${SelectField} label="Class" options=${toOptions(lines.map((classLine) => classLine.label))}
            value=${line.label} onChange=${setLabel} />`}
      </div>
      <div class="stack tight" aria-busy=${result.loading}>
        <${AsyncContent} result=${result}>
          ${(data) => html`<${DependenceChart} dependence=${data} line=${line} target=${model.target} />`}
        <//>
      </div>
    <//>`;
}
