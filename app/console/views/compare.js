// The leaderboard of a dataset's models.

import { IntervalBar } from "../charts/interval-bar.js";
import { computeExtent, padDomain } from "../charts/scale.js";
import { DatasetPicker } from "../components/datasets.js";
import { AsyncContent, WarningList } from "../components/feedback.js";
import { Select } from "../components/fields.js";
import { ApiMessage, Card, PageHeader, TruncatedText } from "../components/layout.js";
import { Table, usePagination } from "../components/table.js";
import { encodePath, withQuery } from "../lib/api.js";
import { useFetch } from "../lib/async-hooks.js";
import { EMPTY_VALUE, formatDuration, formatKind, formatModelName } from "../lib/format.js";
import {
  formatEvaluationMethod,
  formatMetricName,
  getDefinedMetrics,
  getMetric,
  getSummaryMetrics,
} from "../lib/metrics.js";
import { html, useState } from "../lib/preact.js";
import { navigate, routes, useQuerySync } from "../lib/routes.js";
import { NoModels } from "./models.js";

function sortByMetric(models, { key, lowerIsBetter }) {
  const getSortKey = ({ metrics }) =>
    metrics?.[key] == null ? Number.MAX_VALUE : (lowerIsBetter ? 1 : -1) * metrics[key];
  return models.toSorted((a, b) => getSortKey(a) - getSortKey(b));
}

const ModelCell = ({ model }) => html`
  <a href=${routes.model(model.model_id)}>
    <${TruncatedText} text=${formatModelName({ ...model, id: model.model_id })} />
  </a>
  <small>${formatKind(model.kind)}</small>
  ${model.caveat && html`<p class="warning-text"><${ApiMessage} text=${model.caveat} /></p>`}`;

function Leaderboard({ leaderboard, sortKey, onSortKeyChange }) {
  const availableMetrics = getDefinedMetrics(leaderboard.models[0].metrics ?? {});
  const sortMetric = availableMetrics.find(({ key }) => key === sortKey) ?? getMetric(leaderboard.metric);
  const models = sortByMetric(leaderboard.models, sortMetric);
  const [pageItems, pager] = usePagination(models, "models", 25);
  const summaryMetrics = getSummaryMetrics(leaderboard.task);
  const visibleMetrics = summaryMetrics.some(({ key }) => key === sortMetric.key)
    ? summaryMetrics
    : [...summaryMetrics, sortMetric];
  const bestModels = Object.fromEntries(visibleMetrics.map((metric) => [metric.key, sortByMetric(models, metric)[0]]));
  const domain = padDomain(
    computeExtent(models.flatMap(({ headline }) => [headline?.low, headline?.value, headline?.high])),
  );
  const primaryMetric = getMetric(models.find(({ headline }) => headline)?.headline.metric ?? leaderboard.metric);
  const makeMetricColumn = (metric) => ({
    name: formatMetricName(metric, leaderboard.positive_class),
    description: metric.description,
    numeric: true,
    hideOnMobile: metric.key !== sortMetric.key,
    sortOrder: metric.key === sortMetric.key ? (metric.lowerIsBetter ? "ascending" : "descending") : null,
    onSort: () => onSortKeyChange(metric.key),
    renderCell({ metrics }) {
      const isBest =
        metrics?.[metric.key] != null && metrics[metric.key] === bestModels[metric.key].metrics?.[metric.key];
      return html`<span class=${isBest ? "best" : null}>${metric.format(metrics?.[metric.key])}</span>`;
    },
  });
  const columns = [
    { name: "Rank", renderCell: (model) => (model.metrics ? models.indexOf(model) + 1 : EMPTY_VALUE) },
    { name: "Model", renderCell: (model) => html`<${ModelCell} model=${model} />` },
    {
      name: `${primaryMetric.name}, 95% confidence interval`,
      hideOnMobile: true,
      renderCell: ({ headline }) =>
        headline?.value != null &&
        html`
        <div title="${primaryMetric.format(headline.low)} to ${primaryMetric.format(headline.high)}">
          <${IntervalBar} domain=${domain} ...${headline} />
        </div>`,
    },
    ...visibleMetrics.map(makeMetricColumn),
    {
      name: "Evaluation",
      hideOnMobile: true,
      renderCell: ({ metrics }) => (metrics ? formatEvaluationMethod(metrics.method) : EMPTY_VALUE),
    },
    {
      name: "Training time",
      numeric: true,
      hideOnMobile: true,
      renderCell: (model) => (model.training_seconds === null ? EMPTY_VALUE : formatDuration(model.training_seconds)),
    },
  ];
  const roles = ["weight", "group", "time"]
    .filter((role) => leaderboard[role])
    .map((role) => `${role} column ${leaderboard[role]}`);
  const actions =
    availableMetrics.length > 0 &&
    html`
    <${Select} aria-label="Rank by" options=${availableMetrics.map(({ key, name }) => [key, `By ${name}`])}
      value=${sortMetric.key} onChange=${onSortKeyChange} />`;
  return html`
    <${Card} flush title="Predicting ${[leaderboard.target, ...roles].join(", ")}" actions=${actions}
      description="Where confidence intervals overlap widely, the ranking may not be significant.">
      <${Table} label="Leaderboard" columns=${columns} rows=${pageItems} />
      ${pager}
    <//>`;
}

function DatasetLeaderboards({ id, query }) {
  const [sortKey, setSortKey] = useState(query.get("by"));
  useQuerySync({ by: sortKey });
  const dataset = useFetch(encodePath`v1/datasets/${id}`);
  const result = useFetch(withQuery(encodePath`v1/datasets/${id}/leaderboard`, { metric: sortKey }), {
    keepPrevious: true,
  });
  const emptyState = html`
    <${Card}>
      <${NoModels} description="No model has been trained on this dataset." request=${{ dataset_id: id }} />
    <//>`;
  const renderLeaderboards = ({ boards, warnings }) => html`
    <${WarningList} warnings=${warnings} />
    ${boards.length === 0 && emptyState}
    ${boards.map((leaderboard) => html`
      <${Leaderboard} leaderboard=${leaderboard} sortKey=${sortKey} onSortKeyChange=${setSortKey} />`)}`;
  return html`
    <div class="fields half-width">
      <${DatasetPicker} value=${id} current=${dataset.data}
        onChange=${(datasetId) => navigate(routes.compare(datasetId))} />
    </div>
    <${AsyncContent} result=${result}>${renderLeaderboards}<//>`;
}

/** Shows the leaderboards for the dataset of the newest model that has one. */
function LatestLeaderboards({ query }) {
  function renderLatest({ items }) {
    const id = items.find((model) => model.dataset_id)?.dataset_id;
    if (id) return html`<${DatasetLeaderboards} id=${id} query=${query} />`;
    return html`<${Card}><${NoModels} description="Train two models on one dataset to compare them." /><//>`;
  }
  return html`<${AsyncContent} result=${useFetch("v1/models")}>${renderLatest}<//>`;
}

export const CompareView = ({ id, query }) => html`
  <${PageHeader} title="Compare" description="The models of one dataset, ranked by their held-out scores." />
  <${id ? DatasetLeaderboards : LatestLeaderboards} id=${id} query=${query} />`;
