// Compares an ensemble with its members: their scores, leave-one-out effects and error overlap.

import { Heatmap } from "../../charts/heatmap.js";
import { IntervalBar } from "../../charts/interval-bar.js";
import { computeExtent, padDomain } from "../../charts/scale.js";
import { AsyncContent } from "../../components/feedback.js";
import { SegmentedControl, Select } from "../../components/fields.js";
import { ApiMessage, Badge, Card, DescriptionList, TruncatedText } from "../../components/layout.js";
import { Table } from "../../components/table.js";
import { withQuery } from "../../lib/api.js";
import { useFetch } from "../../lib/async-hooks.js";
import { EMPTY_VALUE, formatCount, formatPercent, formatSigned } from "../../lib/format.js";
import { getDefinedMetrics, getMetric } from "../../lib/metrics.js";
import { html, useState } from "../../lib/preact.js";
import { EnsembleSizeCurve } from "./learning-curves.js";
import { NoEvaluation } from "./primary-metric.js";

const formatMemberName = ({ name }) => (/^\d+$/.test(name) ? `Member ${name}` : name);

function EnsembleGainCard({ report: { verdict, rows, metric, ensemble, baseline, gain }, onMetricChange }) {
  const { name, format } = getMetric(metric);
  const interval =
    gain?.low != null &&
    html`<small>95% CI ${formatSigned(gain.low, format)} to ${formatSigned(gain.high, format)}</small>`;
  const items = [
    [name, html`${format(ensemble[metric])}<small>baseline ${format(baseline[metric])}</small>`],
    ["Best member", gain && html`<${TruncatedText} text=${formatMemberName({ name: gain.over })} />`],
    ["Gain over best member", gain && html`${formatSigned(gain.value, format)}${interval}`],
  ];
  const metricOptions = getDefinedMetrics(ensemble).map((entry) => [entry.key, `By ${entry.name}`]);
  return html`
    <${Card} title="Ensemble gain" description="Evaluated on ${formatCount(rows)} held-out rows."
      actions=${html`
        <${Select} aria-label="Metric" options=${metricOptions} value=${metric} onChange=${onMetricChange} />`}>
      <p class="lead"><${ApiMessage} text=${verdict} /></p>
      <${DescriptionList} items=${items} />
    <//>`;
}

function MemberTable({ report: { members, n_members, metric, ensemble } }) {
  const { name, format, lowerIsBetter } = getMetric(metric);
  const bounds = padDomain(computeExtent([ensemble[metric], ...members.map(({ metrics }) => metrics[metric])]), 0.1);
  const domain = lowerIsBetter ? bounds.toReversed() : bounds;
  const hasLeaveOutEffect = members.some((member) => member.leave_out_effect !== null);
  const columns = [
    {
      name: "Member",
      renderCell: (member) => html`
        <div class="row">
          <strong><${TruncatedText} text=${formatMemberName(member)} /></strong>
          ${member.beats_baseline === false && html`<${Badge} variant="warning">no better than the baseline<//>`}
        </div>`,
    },
    { name, numeric: true, renderCell: ({ metrics }) => format(metrics[metric]) },
    {
      name: html`<i class="reference" />Ensemble score; right is better`,
      hideOnMobile: true,
      renderCell: ({ metrics }) =>
        metrics[metric] !== null &&
        html`<${IntervalBar} domain=${domain} value=${metrics[metric]} reference=${ensemble[metric]} />`,
    },
    members[0].weight !== null && {
      name: "Weight",
      numeric: true,
      hideOnMobile: true,
      renderCell: ({ weight }) => formatPercent(weight),
    },
    hasLeaveOutEffect && {
      name: "Leave-one-out effect",
      numeric: true,
      renderCell: ({ leave_out_effect: effect }) =>
        effect === null
          ? EMPTY_VALUE
          : html`
            <span class=${format(effect).startsWith("−") ? "warning-text" : null}>
              ${formatSigned(effect, format)}
            </span>`,
    },
  ];
  const notes = [
    members.length < n_members && `The first ${members.length} of ${formatCount(n_members)}.`,
    hasLeaveOutEffect && "The leave-one-out effect is how much the ensemble's score worsens without the member.",
  ];
  return html`
    <${Card} flush title="Members" description=${notes.filter(Boolean).join(" ")}>
      <${Table} label="Members" columns=${columns} rows=${members} />
    <//>`;
}

const OVERLAP_MEASURES = {
  error_correlation: ["Correlation", "Correlation of two members' errors. Lower means more diverse."],
  shared_errors: ["Shared errors", "Rows that both members misclassify, as a fraction of those that either does."],
};

function ErrorOverlapCard({ report: { members, overlap } }) {
  const [measure, setMeasure] = useState("error_correlation");
  const names = members.map(formatMemberName);
  function getCell(row, column) {
    const value = overlap[measure][row][column];
    if (row === column || value === null) return { text: EMPTY_VALUE, intensity: 0 };
    const text = measure === "shared_errors" ? formatPercent(value, 0) : value.toFixed(2);
    return { text, intensity: Math.max(0, value) ** 2, description: `${names[row]} and ${names[column]}: ${text}` };
  }
  const options = Object.entries(OVERLAP_MEASURES).map(([key, [name]]) => [key, name]);
  const actions =
    overlap.shared_errors &&
    html`<${SegmentedControl} label="Measure" options=${options} value=${measure} onChange=${setMeasure} />`;
  return html`
    <${Card} title="Error overlap" description=${OVERLAP_MEASURES[measure][1]} actions=${actions}>
      <${Heatmap} label="Error overlap" names=${names} getCell=${getCell} />
      <p class="hint">
        The mean correlation is ${overlap.mean_correlation?.toFixed(2) ?? EMPTY_VALUE}. Stronger colour: more overlap.
      </p>
    <//>`;
}

export function MembersTab({ model, apiPath }) {
  const [metric, setMetric] = useState();
  const result = useFetch(model.has_held_out ? withQuery(`${apiPath}/members`, { metric }) : null, {
    keepPrevious: true,
  });
  if (!model.has_held_out) return html`<${NoEvaluation} model=${model} />`;
  const renderReport = (report) => html`
    <${EnsembleGainCard} report=${report} onMetricChange=${setMetric} />
    <div class="two-column">
      ${report.overlap && html`<${ErrorOverlapCard} report=${report} />`}
      ${report.curve && html`
        <${Card} title="Score by ensemble size" description="Evaluated on held-out rows.">
          <${EnsembleSizeCurve} label="Score by ensemble size" task=${model.task} points=${report.curve} />
        <//>`}
    </div>
    ${report.members.length > 0 && html`<${MemberTable} report=${report} />`}`;
  return html`<${AsyncContent} result=${result}>${renderReport}<//>`;
}
