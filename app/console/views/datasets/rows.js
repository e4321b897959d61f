import { AsyncContent } from "../../components/feedback.js";
import { Card, TruncatedText } from "../../components/layout.js";
import { Pager, Table, usePagination } from "../../components/table.js";
import { encodePath } from "../../lib/api.js";
import { useFetch } from "../../lib/async-hooks.js";
import { formatCount } from "../../lib/format.js";
import { html, useState } from "../../lib/preact.js";

const PAGE_SIZE = 25;

export function RowsTab({ dataset }) {
  const [offset, setOffset] = useState(0);
  const result = useFetch(encodePath`v1/datasets/${dataset.id}/rows?limit=${PAGE_SIZE}&offset=${offset}`, {
    keepPrevious: true,
  });
  const [visibleColumns, columnPager] = usePagination(dataset.columns, "columns", 40);
  const columns = [
    {
      name: "Row",
      numeric: true,
      renderCell: (_, index) => html`<span class="muted">${formatCount(offset + index + 1)}</span>`,
    },
    ...visibleColumns.map(({ name, type }) => ({
      name: html`<${TruncatedText} text=${name} />`,
      numeric: type === "number",
      renderCell: (row) =>
        row[name] === null ? html`<i class="muted">missing</i>` : html`<${TruncatedText} text=${row[name]} />`,
    })),
  ];
  return html`
    <${Card} flush>
      <${AsyncContent}
        result=${result}>${({ rows }) => html`<${Table} label="Rows" columns=${columns} rows=${rows} />`}<//>
      <${Pager} itemsLabel="rows" offset=${offset} pageSize=${PAGE_SIZE} total=${dataset.rows}
        onOffsetChange=${setOffset} />
      ${columnPager}
    <//>`;
}
