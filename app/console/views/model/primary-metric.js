// The primary metric with its confidence interval and baseline, and the evaluation method.

import { IntervalBar } from "../../charts/interval-bar.js";
import { EmptyState } from "../../components/feedback.js";
import { Card, TruncatedText } from "../../components/layout.js";
import { describeEvaluation, formatMetricName, getMetric, getSummaryMetrics } from "../../lib/metrics.js";
import { html } from "../../lib/preact.js";

export function NoEvaluation({ model }) {
  const [title, description] = model.metrics
    ? ["No held-out predictions", "An exported model file does not include them."]
    : ["This model was not evaluated", "Train it with an evaluation method other than none to get metrics."];
  return html`<${Card}><${EmptyState} title=${title} description=${description} /><//>`;
}

export const MetricValue = ({ metric: { key, name, format, description }, metrics, baseline, positiveClass }) => html`
  <div title=${description}>
    <dt><${TruncatedText} text=${formatMetricName({ key, name }, positiveClass)} /></dt>
    <dd>${format(metrics[key])}<small>baseline ${format(baseline[key])}</small></dd>
  </div>`;

export function PrimaryMetricCard({ model }) {
  const { task, metrics } = model;
  if (!metrics) return html`<${NoEvaluation} model=${model} />`;
  const { key, name, format, lowerIsBetter } = getMetric(metrics.headline.metric);
  const otherMetrics = getSummaryMetrics(task).filter((metric) => metric.key !== key);
  const value = metrics[key];
  const baseline = metrics.baseline[key];
  const { low, high } = metrics.headline;
  // The axis of a loss is reversed, so that right is always better.
  const domain = lowerIsBetter
    ? [1.1 * Math.max(high ?? value, baseline) || 1, 0]
    : [Math.max(-1, Math.min(0, low ?? value, baseline)), 1];
  const isInconclusive = baseline != null && (lowerIsBetter ? (high ?? value) >= baseline : (low ?? value) <= baseline);
  const classBaselineText = key === "accuracy" ? "the most common class" : "the class frequencies";
  const baselineText = task === "classification" ? classBaselineText : "the mean";
  const secondaryMetrics = [...otherMetrics, getMetric(task === "classification" ? "f1" : "max_error")];
  return html`
    <${Card}>
      <div class="primary-metric">
        <div class="stack tight">
          <h2 class="muted">${name}${lowerIsBetter && " (lower is better)"}</h2>
          <p class="row baseline">
            <span class="stat-value large">${format(value)}</span>
            ${low != null && html`<span class="muted">95% confidence interval ${format(low)} to ${format(high)}</span>`}
          </p>
          ${value != null && html`
            <${IntervalBar} domain=${domain} value=${value} low=${low} high=${high} reference=${baseline} />`}
          <p>
            <i class="reference" />Baseline <strong>${format(baseline)}</strong>
            <span class="muted">, by always predicting ${baselineText}.</span>
            ${isInconclusive && html`${" "}<span class="warning-text">The model is not significantly better.</span>`}
          </p>
        </div>
        <dl>
          ${secondaryMetrics.map((metric) => html`
            <${MetricValue} metric=${metric} metrics=${metrics} baseline=${metrics.baseline}
              positiveClass=${model.positive_class} />`)}
        </dl>
      </div>
      <p class="footnote">${describeEvaluation(metrics)}</p>
    <//>`;
}
