// Loading, empty, warning and error states.
import { formatCount } from "../lib/format.js";
import { html, useState } from "../lib/preact.js";
import { Icon } from "./icon.js";
import { ApiMessage, Card, PageHeader } from "./layout.js";

const COLLAPSED_WARNING_COUNT = 3;
// These change the meaning of a score or a prediction, so they are listed before the collapsed warnings.
const PRIORITY_CODES = ["class_never_predicted", "out_of_range", "grouped_evaluation", "time_ordered_evaluation"];
const getPriority = ({ code }) => Number(PRIORITY_CODES.includes(code));

export const LoadingSkeleton = () =>
  html`<div class="loading" role="status" aria-label="Loading"><i /><i /><i /></div>`;

export const EmptyState = ({ title, description, children }) => html`
  <div class="empty">
    <h2>${title}</h2>
    <p class="muted">${description}</p>
    ${children}
  </div>`;

function formatErrorDetail({ field, line, column, message }) {
  const columnText = column != null && !message.includes(column) && `column ${column}`;
  const locations = [field, line != null && !/\bline \d/i.test(message) && `line ${line}`, columnText].filter(Boolean);
  return locations.length ? `${locations.join(", ")}: ${message}` : message;
}

export function ErrorAlert({ error, onRetry }) {
  if (!error) return null;
  const messages = error.errorDetails?.length ? error.errorDetails.map(formatErrorDetail) : [error.message];
  return html`
    <div class="alert danger" role="alert">
      <${Icon} name="warning" />
      <ul>${messages.map((message) => html`<li><${ApiMessage} text=${message} /></li>`)}</ul>
      ${onRetry && html`<button type="button" class="small" onClick=${onRetry}>Retry</button>`}
    </div>`;
}

export function WarningList({ warnings }) {
  const [isExpanded, setIsExpanded] = useState(false);
  if (!warnings?.length) return null;
  const sorted = warnings.toSorted((a, b) => getPriority(b) - getPriority(a));
  const visibleWarnings =
    isExpanded || sorted.length <= COLLAPSED_WARNING_COUNT + 1 ? sorted : sorted.slice(0, COLLAPSED_WARNING_COUNT);
  return html`
    <div class="alert warning">
      <${Icon} name="warning" />
      <ul>${visibleWarnings.map(({ message }) => html`<li><${ApiMessage} text=${message} /></li>`)}</ul>
      ${visibleWarnings !== sorted && html`
        <button type="button" class="small"
          onClick=${() => setIsExpanded(true)}>Show all ${formatCount(warnings.length)}</button>`}
    </div>`;
}

/** Renders `children(data)` once a `useAsync` result has data. A refresh error is shown above the previous data. */
export function AsyncContent({ result: { data, error, reload }, children }) {
  const isTransient = error && (error.status === 0 || error.status === 429 || error.status >= 500);
  return html`
    <${ErrorAlert} error=${error} onRetry=${isTransient && reload} />
    ${data === undefined ? !error && html`<${LoadingSkeleton} />` : children(data)}`;
}

/** An `AsyncContent` for a page's main resource. A 404 shows a page that links to `parent`. */
export function AsyncPage({ result, parent, children }) {
  if (result.data || result.error?.status !== 404) return html`<${AsyncContent} result=${result}>${children}<//>`;
  return html`<${NotFound} title=${result.error.message} description="It may have been deleted." parent=${parent} />`;
}

export const NotFound = ({ title, description, parent }) => html`
  <${PageHeader} title="Not found" />
  <${Card}>
    <${EmptyState} title=${title} description=${description}>
      <a class="button" href=${parent.href}>Go to ${parent.name}</a>
    <//>
  <//>`;
