// A prediction, with its class probabilities and its prediction interval or set.

import { BarChart } from "../../charts/bars.js";
import { AsyncContent, WarningList } from "../../components/feedback.js";
import { SegmentedControl } from "../../components/fields.js";
import { Badge, Card, TruncatedText } from "../../components/layout.js";
import { formatNumber, formatPercent, pluralize } from "../../lib/format.js";
import { html } from "../../lib/preact.js";

const MAX_VISIBLE_CLASSES = 6;
const LONG_LABEL_LENGTH = 24;
const COVERAGE_OPTIONS = [0.8, 0.9, 0.95].map((coverage) => [coverage, formatPercent(coverage, 0)]);

function ProbabilityBars({ probabilities, predicted }) {
  const entries = Object.entries(probabilities);
  // With few classes the order is fixed, so that labels do not move as the inputs change.
  const visibleEntries =
    entries.length > MAX_VISIBLE_CLASSES ? entries.sort((a, b) => b[1] - a[1]).slice(0, MAX_VISIBLE_CLASSES) : entries;
  const bars = visibleEntries.map(([name, value]) => ({
    name,
    value,
    className: name === predicted ? "series-0" : "series-0 dimmed",
  }));
  return html`
    <${BarChart} label="Probabilities" bars=${bars} format=${formatPercent} domain=${[0, 1]} />
    ${visibleEntries !== entries && html`
      <p class="hint">The most probable of ${pluralize(entries.length, "class", "classes")}.</p>`}`;
}

function Uncertainty({ interval, predictionSet, coverageError, coverage, onCoverageChange }) {
  const omittedCount = (predictionSet?.length ?? 0) - MAX_VISIBLE_CLASSES;
  const labels = predictionSet
    ?.slice(0, MAX_VISIBLE_CLASSES)
    .map((label) => html`<${Badge}><${TruncatedText} text=${label} /><//>`);
  return html`
    <div class="footnote row space-between">
      <div class="row"
        title="Contains the true value for ${formatPercent(coverage, 0)} of rows like the training data.">
        ${interval && html`Prediction interval<strong>${interval.map(formatNumber).join(" to ")}</strong>`}
        ${predictionSet && html`Prediction set ${labels}${omittedCount > 0 && `and ${omittedCount} more`}`}
        ${coverageError}
      </div>
      <${SegmentedControl} label="Coverage" options=${COVERAGE_OPTIONS} value=${coverage}
        onChange=${onCoverageChange} />
    </div>`;
}

export function PredictionCard({ model, prediction, coverage, onCoverageChange }) {
  const renderPrediction = ({
    predictions: [predicted],
    probabilities,
    intervals,
    sets,
    coverageError,
    warnings,
  }) => html`
    <output class="stat-value ${String(predicted).length > LONG_LABEL_LENGTH ? "long" : "large"}"
      aria-label="Prediction">
      ${probabilities ? String(predicted) : formatNumber(predicted)}
    </output>
    ${probabilities && html`<${ProbabilityBars} probabilities=${probabilities[0]} predicted=${String(predicted)} />`}
    ${(intervals || sets || coverageError) && html`
      <${Uncertainty} interval=${intervals?.[0]} predictionSet=${sets?.[0]} coverageError=${coverageError}
        coverage=${coverage} onCoverageChange=${onCoverageChange} />`}
    <${WarningList} warnings=${warnings} />`;
  return html`
    <${Card} title=${model.target ? `Predicted ${model.target}` : "Prediction"}>
      <${AsyncContent} result=${prediction}>${renderPrediction}<//>
    <//>`;
}

/** A sticky one-line summary for narrow screens, where the prediction card scrolls out of view. */
export function PredictionBanner({ predictions: [predicted], probabilities }) {
  const text = probabilities ? `${predicted} (${formatPercent(probabilities[0][predicted])})` : formatNumber(predicted);
  return html`
    <p class="prediction-banner success" aria-hidden="true"><${TruncatedText} text="Prediction: ${text}" /></p>`;
}
