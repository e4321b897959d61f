// The trials of a search, and the candidates of Auto.

import { Card, TruncatedText } from "../../components/layout.js";
import { formatValue } from "../../components/schema-field.js";
import { Table, usePagination } from "../../components/table.js";
import { EMPTY_VALUE, formatDuration, formatKind, formatPercent, pluralize } from "../../lib/format.js";
import { getMetric } from "../../lib/metrics.js";
import { html } from "../../lib/preact.js";

function TrialTable({ title, itemNoun, description, rows, columns, isHighlighted }) {
  const [pageItems, pager] = usePagination(rows, `${itemNoun}s`, 10);
  return html`
    <${Card} flush title=${title} description="${pluralize(rows.length, itemNoun)}. ${description}">
      <${Table} label=${title} columns=${columns} rows=${pageItems} isHighlighted=${isHighlighted} />${pager}
    <//>`;
}

function SearchTrials({ trials, scoring, best_params }) {
  const { name, format } = getMetric(scoring);
  const renderOutcome = (trial) =>
    trial.error ? html`<p class="warning-text">${trial.error}</p>` : format(trial.score);
  const columns = [
    { name: "Rank", renderCell: ({ rank }) => rank ?? EMPTY_VALUE },
    ...Object.keys(best_params).map((path) => ({
      name: html`<${TruncatedText} text=${path} />`,
      renderCell: ({ params }) => html`<${TruncatedText} text=${formatValue(params[path])} />`,
    })),
    { name, numeric: true, renderCell: renderOutcome },
    {
      name: "Standard deviation",
      numeric: true,
      hideOnMobile: true,
      renderCell: ({ std }) => (std ? `± ${format(std)}` : EMPTY_VALUE),
    },
  ];
  const rows = trials.toSorted((a, b) => (a.rank ?? trials.length) - (b.rank ?? trials.length));
  return html`
    <${TrialTable} title="Search" itemNoun="trial" rows=${rows} columns=${columns}
      isHighlighted=${(trial) => trial === rows[0]}
      description="Unlike the held-out score above, these scores are optimistic: they selected the best trial." />`;
}

function AutoCandidates({ candidates, scoring }) {
  const { name, format } = getMetric(scoring);
  const columns = [
    { name: "Candidate", renderCell: (candidate) => html`<strong>${candidate.name}</strong>` },
    { name: "Method", hideOnMobile: true, renderCell: (candidate) => formatKind(candidate.spec.kind) },
    { name, numeric: true, renderCell: (candidate) => format(candidate.score) },
    {
      name: "Weight",
      numeric: true,
      renderCell: (candidate) => (candidate.weight ? formatPercent(candidate.weight) : EMPTY_VALUE),
    },
    {
      name: "Training time",
      numeric: true,
      hideOnMobile: true,
      renderCell: (candidate) => formatDuration(candidate.seconds),
    },
  ];
  const rows = candidates.toSorted((a, b) => b.weight - a.weight || a.score - b.score);
  return html`
    <${TrialTable} title="Auto candidates" itemNoun="candidate" rows=${rows} columns=${columns}
      description="Candidates with a weight are members of the final model." />`;
}

export const TrialResults = ({ details }) => html`
  ${details.trials && html`<${SearchTrials} ...${details} />`}
  ${details.candidates && html`<${AutoCandidates} ...${details} />`}`;
