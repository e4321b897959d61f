// Data drift: compares the distribution of recent prediction inputs with the training data.

import { BarChart } from "../../charts/bars.js";
import { Legend } from "../../charts/plot.js";
import { AsyncContent, EmptyState } from "../../components/feedback.js";
import { SegmentedControl } from "../../components/fields.js";
import { Badge, Card, TruncatedText } from "../../components/layout.js";
import { Table, usePagination } from "../../components/table.js";
import { useFetch } from "../../lib/async-hooks.js";
import { formatFixed, formatPercent, humanizeName, pluralize } from "../../lib/format.js";
import { html, useState } from "../../lib/preact.js";

const PERIODS = [
  [1, "Hour"],
  [24, "Day"],
  [7 * 24, "Week"],
  [30 * 24, "Month"],
];
const STATUS_VARIANTS = { stable: "success", shifted: "warning", drifted: "danger" };
const LEGEND_ENTRIES = [
  ["Recent rows", "series-0"],
  ["Training rows", "reference"],
];

const formatColumnName = ({ column, part }) => (part ? `${column} (${part.replaceAll("_", " ")})` : column);
const DriftBadge = ({ status }) => html`<${Badge} variant=${STATUS_VARIANTS[status]}>${humanizeName(status)}<//>`;

function DistributionCard({ column }) {
  const extraBins = [
    { label: "(missing)", ...column.missing },
    { label: column.type === "number" ? "(out of range)" : "(unseen categories)", ...column.unseen },
  ];
  const bars = [...column.bins, ...extraBins].map(({ label, recent, training }) => ({
    name: label,
    value: recent,
    reference: training,
  }));
  return html`
    <${Card} title=${formatColumnName(column)} description="Fraction of rows in each bin.">
      <${BarChart} label="Distribution" bars=${bars} format=${formatPercent} /><${Legend} entries=${LEGEND_ENTRIES} />
    <//>`;
}

function DriftReport({ report }) {
  const [selectedName, setSelectedName] = useState();
  const [pageItems, pager] = usePagination(report.columns, "columns", 12);
  const selectedColumn =
    report.columns.find((column) => formatColumnName(column) === selectedName) ?? report.columns[0];
  const makeFractionCell = (key) => (column) =>
    html`${formatPercent(column[key].recent)}<small>was ${formatPercent(column[key].training)}</small>`;
  const columns = [
    {
      name: "Column",
      renderCell: (column) => html`
        <button type="button" class="link" aria-pressed=${column === selectedColumn}
          onClick=${() => setSelectedName(formatColumnName(column))}>
          <${TruncatedText} text=${formatColumnName(column)} />
        </button>`,
    },
    { name: "Drift", renderCell: DriftBadge },
    {
      name: "PSI",
      description: "Population stability index",
      numeric: true,
      renderCell: ({ psi }) => formatFixed(psi),
    },
    { name: "Missing", numeric: true, hideOnMobile: true, renderCell: makeFractionCell("missing") },
    {
      name: "Unseen",
      description: "Unseen categories, or numbers out of range",
      numeric: true,
      hideOnMobile: true,
      renderCell: makeFractionCell("unseen"),
    },
  ];
  return html`
    <div class="two-column align-top">
      <${Card} flush title="Columns" description="Sorted by drift, largest first.">
        <${Table} label="Drift" columns=${columns} rows=${pageItems}
          isHighlighted=${(column) => column === selectedColumn} />${pager}
      <//>
      <${DistributionCard} column=${selectedColumn} />
    </div>`;
}

export function DriftTab({ apiPath }) {
  const [hours, setHours] = useState(24);
  const result = useFetch(`${apiPath}/drift?hours=${hours}`, { keepPrevious: true, getRefreshMs: () => 15_000 });
  const emptyState = html`
    <${Card}>
      <${EmptyState} title="No predictions in this period"
        description="Once the model serves predictions, this page compares their inputs with the training data." />
    <//>`;
  return html`
    <div class="row">
      <${SegmentedControl} label="Period" options=${PERIODS} value=${hours} onChange=${setHours} />
      ${result.data?.rows > 0 && html`
        <span class="muted">${pluralize(result.data.rows, "row")} predicted</span><${DriftBadge} ...${result.data} />`}
    </div>
    <${AsyncContent}
      result=${result}>${(report) => (report.rows ? html`<${DriftReport} report=${report} />` : emptyState)}<//>`;
}
