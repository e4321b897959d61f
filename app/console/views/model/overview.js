import { BarChart } from "../../charts/bars.js";
import { CodeBlock, formatJson } from "../../components/code-block.js";
import { DatasetLink } from "../../components/datasets.js";
import { AsyncContent, WarningList } from "../../components/feedback.js";
import { Disclosure } from "../../components/fields.js";
import { Card, DescriptionList, TruncatedText } from "../../components/layout.js";
import { SpecTree } from "../../components/spec-tree.js";
import { useFetch } from "../../lib/async-hooks.js";
import {
  formatBytes,
  formatCount,
  formatDuration,
  formatNumber,
  formatPercent,
  humanizeName,
} from "../../lib/format.js";
import { html } from "../../lib/preact.js";
import { routes } from "../../lib/routes.js";
import { getEffectRoute, getSortedImportances } from "./effects.js";
import { LearningCurves } from "./learning-curves.js";
import { PrimaryMetricCard } from "./primary-metric.js";
import { TrialResults } from "./trials.js";

const TOP_FEATURE_COUNT = 8;

function TopFeaturesCard({ model }) {
  const importances = getSortedImportances(model).slice(0, TOP_FEATURE_COUNT);
  const bars = importances.map(([name, value]) => ({ name, value, href: getEffectRoute(model, name) }));
  return html`
    <${Card} title="Top features" description="Normalized feature importance."
      actions=${html`<a href=${routes.model(model.id, "effects")}>All features</a>`}>
      ${bars.length
        ? html`<${BarChart} label="Importances" bars=${bars} format=${formatPercent} />`
        : html`<p class="muted">No importances were computed for this model.</p>`}
    <//>`;
}

function MetadataCard({ model }) {
  const items = [
    ["Task", humanizeName(model.task)],
    ["Classes", model.classes && formatCount(model.classes.length)],
    ["Positive class", model.positive_class == null ? null : html`<${TruncatedText} text=${model.positive_class} />`],
    ["Training rows", formatCount(model.rows)],
    ["Features", formatCount(model.features.length)],
    ["Threshold", model.threshold == null ? null : formatNumber(model.threshold)],
    ["Calibration", model.calibration && humanizeName(model.calibration)],
    ["Training time", formatDuration(model.training_seconds)],
    ["Size", formatBytes(model.size)],
    ["Derived from", model.parent_id && html`<a href=${routes.model(model.parent_id)}>Parent version</a>`],
    ["Dataset", model.dataset_id && html`<${DatasetLink} id=${model.dataset_id} />`],
    ["Id", html`<${TruncatedText} text=${model.id} />`],
  ];
  return html`
    <${Card} title="Model details">
      <${DescriptionList} items=${items} />
      <${Disclosure} summary="Spec as JSON"><${CodeBlock} label="spec" text=${formatJson(model.spec)} /><//>
    <//>`;
}

export function OverviewTab({ model, apiPath }) {
  const renderDetails = (report) => html`
    <div class="masonry">
      <${Card} title="Structure" description="The model and its members.">
        <${SpecTree} spec=${model.spec} details=${report.details} />
      <//>
      <${TopFeaturesCard} model=${model} />
      <${LearningCurves} model=${model} ...${report} />
      <${MetadataCard} model=${model} />
    </div>
    <${TrialResults} details=${report.details} />`;
  return html`
    <${PrimaryMetricCard} model=${model} />
    <${WarningList} warnings=${model.warnings} />
    <${AsyncContent} result=${useFetch(`${apiPath}/details`)}>${renderDetails}<//>`;
}
