// A dataset's columns: type, distribution, missing values and warnings.

import { CategoryBar, MiniHistogram } from "../../charts/distribution.js";
import { EmptyState } from "../../components/feedback.js";
import { SegmentedControl, Select, useSearch } from "../../components/fields.js";
import { ApiMessage, Badge, Card, TruncatedText } from "../../components/layout.js";
import { COLUMN_TYPES } from "../../components/read-options.js";
import { withField } from "../../components/schema-field.js";
import { Table, usePagination } from "../../components/table.js";
import { EMPTY_VALUE, formatCount, formatNumber, formatPercent, pluralize } from "../../lib/format.js";
import { html, useMemo, useState } from "../../lib/preact.js";

const EXCLUSION_LABELS = { id: "Identifiers", text: "Free text" };

function Distribution({ column, rowCount }) {
  if (column.levels.length)
    return html`<${CategoryBar} categories=${column.levels} total=${rowCount - column.missing} />`;
  if (!column.histogram.length)
    return html`<span class="muted">${EXCLUSION_LABELS[column.left_out] ?? EMPTY_VALUE}</span>`;
  const formatBound = (value) => (typeof value === "string" ? value.slice(0, 10) : formatNumber(value));
  return html`
    <${MiniHistogram} fractions=${column.histogram} low=${formatBound(column.min)} high=${formatBound(column.max)} />`;
}

function MissingCount({ missing, rowCount }) {
  if (!missing) return html`<span class="muted">none</span>`;
  const fraction = missing / rowCount;
  return html`${formatCount(missing)}<small>${fraction < 0.001 ? "under 0.1%" : formatPercent(fraction)}</small>`;
}

export function ColumnsTab({ dataset, types, onTypesChange }) {
  const warnings = useMemo(() => Map.groupBy(dataset.warnings, ({ column }) => column), [dataset]);
  const columnsWithWarnings = dataset.columns.filter(({ name }) => warnings.has(name));
  const [onlyWarnings, setOnlyWarnings] = useState(false);
  const [matches, searchInput] = useSearch(onlyWarnings ? columnsWithWarnings : dataset.columns, "Find a column");
  const [pageItems, pager] = usePagination(matches, "columns", 50);

  const columns = [
    {
      name: "Column",
      renderCell: ({ name, left_out }) => html`
        <div class="row nowrap">
          <strong><${TruncatedText} text=${name} /></strong>${left_out && html`<${Badge}>excluded<//>`}
        </div>
        ${warnings.get(name)?.map(({ message }) => html`
          <p class="warning-text"><${ApiMessage} text=${message} /></p>`)}`,
    },
    {
      name: "Type",
      renderCell: ({ name, type }) => html`
        <${Select} aria-label="Type of ${name}" options=${COLUMN_TYPES}
          value=${Object.hasOwn(types, name) ? types[name] : type}
          onChange=${(newType) => onTypesChange(withField(types, name, newType === type ? undefined : newType))} />`,
    },
    {
      name: "Distribution",
      renderCell: (column) => html`<${Distribution} column=${column} rowCount=${dataset.rows} />`,
    },
    {
      name: "Distinct",
      numeric: true,
      renderCell: ({ distinct }) => (distinct === null ? "over 1,000" : formatCount(distinct)),
    },
    {
      name: "Missing",
      numeric: true,
      renderCell: ({ missing }) => html`<${MissingCount} missing=${missing} rowCount=${dataset.rows} />`,
    },
  ];
  const filters = [
    [false, "All"],
    [true, `With warnings (${formatCount(columnsWithWarnings.length)})`],
  ];
  const actions = html`
    ${columnsWithWarnings.length > 0 && html`
      <${SegmentedControl} label="Show" options=${filters} value=${onlyWarnings} onChange=${setOnlyWarnings} />`}
    ${searchInput}`;
  return html`
    <${Card} flush title=${pluralize(dataset.n_columns, "column")}
      description="Change a type if it was detected incorrectly." actions=${actions}>
      ${pageItems.length
        ? html`<div class="profile"><${Table} label="Columns" columns=${columns} rows=${pageItems} /></div>`
        : html`<${EmptyState} title="No column matches" description="Try a shorter search term." />`}
      ${pager}
    <//>`;
}
