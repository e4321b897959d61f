import { withQuery } from "../lib/api.js";
import { useFetch } from "../lib/async-hooks.js";
import { formatCount } from "../lib/format.js";
import { html, useState } from "../lib/preact.js";
import { AsyncContent } from "./feedback.js";

/**
 * Each column is `{name, renderCell(row, index)}`, with optional `description`, `numeric` (right-aligned),
 * `hideOnMobile`, and `sortOrder` and `onSort` for a sortable header. Falsy columns are skipped.
 */
export function Table({ label, columns: optionalColumns, rows, isHighlighted }) {
  const columns = optionalColumns.filter(Boolean);
  const getClassName = (column) => `${column.numeric ? "numeric" : ""} ${column.hideOnMobile ? "hide-on-mobile" : ""}`;
  const renderHeader = (column) => html`
    <th scope="col" class=${getClassName(column)} title=${column.description} aria-sort=${column.sortOrder}>
      ${column.onSort ? html`<button type="button" onClick=${column.onSort}>${column.name}</button>` : column.name}
    </th>`;
  return html`
    <div class="table">
      <table aria-label=${label}>
        <thead><tr>${columns.map(renderHeader)}</tr></thead>
        <tbody>
          ${rows.map((row, index) => html`
            <tr class=${isHighlighted?.(row) ? "highlighted" : null}>
              ${columns.map((column) => html`<td class=${getClassName(column)}>${column.renderCell(row, index)}</td>`)}
            </tr>`)}
        </tbody>
      </table>
    </div>`;
}

export function Pager({ itemsLabel, offset, pageSize, total, onOffsetChange }) {
  if (total <= pageSize) return null;
  const endOffset = Math.min(total, offset + pageSize);
  const renderButton = (name, targetOffset, isEnabled) => html`
    <button type="button" class="small" aria-label="${name} ${itemsLabel}" aria-disabled=${!isEnabled}
      onClick=${() => isEnabled && onOffsetChange(targetOffset)}>${name}</button>`;
  return html`
    <div class="pager">
      <span class="muted">
        ${formatCount(offset + 1)}–${formatCount(endOffset)} of ${formatCount(total)} ${itemsLabel}
      </span>
      ${renderButton("Previous", Math.max(0, offset - pageSize), offset > 0)}
      ${renderButton("Next", offset + pageSize, offset + pageSize < total)}
    </div>`;
}

/** Paginates an in-memory array. Returns `[pageItems, pager]`. */
export function usePagination(items, itemsLabel, pageSize) {
  const [requestedOffset, setOffset] = useState(0);
  const offset = requestedOffset < items.length ? requestedOffset : 0;
  const pager = html`
    <${Pager} itemsLabel=${itemsLabel} offset=${offset} pageSize=${pageSize} total=${items.length}
      onOffsetChange=${setOffset} />`;
  return [items.slice(offset, offset + pageSize), pager];
}

/** Fetches a paginated API list. `children(items)` renders the current page. */
export function PaginatedList({ apiPath, query, itemsLabel, pageSize = 25, empty, getRefreshMs, children }) {
  const [offset, setOffset] = useState(0);
  const result = useFetch(withQuery(apiPath, { ...query, limit: pageSize, offset }), {
    keepPrevious: true,
    getRefreshMs,
  });
  const renderPage = ({ items, total }) => html`
    ${children(items)}
    <${Pager} itemsLabel=${itemsLabel} offset=${offset} pageSize=${pageSize} total=${total}
      onOffsetChange=${setOffset} />`;
  return html`<${AsyncContent} result=${result}>${(page) => (page.total ? renderPage(page) : empty)}<//>`;
}
