import { AsyncContent, WarningList } from "../../components/feedback.js";
import { Card } from "../../components/layout.js";
import { useFetch } from "../../lib/async-hooks.js";
import { describeEvaluation, getReportedMetrics } from "../../lib/metrics.js";
import { html } from "../../lib/preact.js";
import { ClassReport } from "./class-report.js";
import { MetricValue, NoEvaluation } from "./primary-metric.js";
import { ResidualReport } from "./residuals.js";

const MetricsCard = ({ model, report: { metrics, baseline } }) => html`
  <${Card} title="Metrics" description=${describeEvaluation(model.metrics)}>
    <dl class="description-list metrics">
      ${getReportedMetrics(metrics).map((metric) => html`
        <${MetricValue} metric=${metric} metrics=${metrics} baseline=${baseline}
          positiveClass=${model.positive_class} />`)}
    </dl>
  <//>`;

export function EvaluationTab({ model, apiPath }) {
  const result = useFetch(model.has_held_out ? `${apiPath}/evaluation` : null);
  if (!model.has_held_out) return html`<${NoEvaluation} model=${model} />`;
  const renderReport = (report) => html`
    <${WarningList} warnings=${report.warnings} />
    <${MetricsCard} model=${model} report=${report} />
    ${report.residuals
      ? html`<${ResidualReport} ...${report.residuals} />`
      : html`<${ClassReport} report=${report} apiPath=${apiPath} />`}`;
  return html`<${AsyncContent} result=${result}>${renderReport}<//>`;
}
