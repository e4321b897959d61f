// Layout components that all views share.
import { OPTION_LABELS } from "../lib/format.js";
import { html, useEffect, useId } from "../lib/preact.js";

const LONG_TITLE_LENGTH = 48;

export function PageHeader({ title, parent, description, badges, children }) {
  useEffect(() => {
    document.title = `${title} · Ensemblery`;
  }, [title]);
  return html`
    <header class="page-header">
      <div class="page-title">
        ${parent && html`<a class="breadcrumb" href=${parent.href}>${parent.name}</a>`}
        <div class="row"><h1 class=${title.length > LONG_TITLE_LENGTH ? "long" : null}>${title}</h1>${badges}</div>
        ${description && html`<p class="muted">${description}</p>`}
      </div>
      <div class="row">${children}</div>
    </header>`;
}

/** A titled section. `flush` removes the padding, so that a table extends to the edges. */
export function Card({ title, description, actions, flush, children }) {
  const id = useId();
  return html`
    <section class=${flush ? "card flush" : "card"} aria-labelledby=${title && id}>
      ${title && html`
        <header>
          <div><h2 id=${id}>${title}</h2>${description && html`<p class="muted">${description}</p>`}</div>
          ${actions && html`<div class="row">${actions}</div>`}
        </header>`}
      ${children}
    </section>`;
}

/** `tabs` are [tab, label] pairs, and each links to `getHref(tab)`. */
export const Tabs = ({ tabs, current, getHref }) => html`
  <nav class="tabs" aria-label="Sections">
    ${tabs.map(([tab, name]) => html`<a href=${getHref(tab)}
      aria-current=${tab === current ? "page" : null}>${name}</a>`)}
  </nav>`;

/** `items` are [name, value] pairs. Null values are omitted. */
export const DescriptionList = ({ items }) => html`
  <dl class="description-list">
    ${items.map(([name, value]) => value != null && html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}
  </dl>`;

export const Badge = ({ variant = "", children }) => html`<span class="badge ${variant}">${children}</span>`;

/** User-provided text on one line, truncated with an ellipsis. The tooltip has the full text. */
export const TruncatedText = ({ text }) => html`<span class="truncated" title=${String(text)}>${String(text)}</span>`;

const ParameterName = ({ name }) =>
  OPTION_LABELS.has(name) ? html`<strong>${OPTION_LABELS.get(name)}</strong>` : html`<code>${name}</code>`;

/** Renders a server message, formatting the parameter names that it puts in backticks. */
export const ApiMessage = ({ text }) =>
  text
    .split(/`([^`]+)`/)
    .map((fragment, index) => (index % 2 ? html`<${ParameterName} name=${fragment} />` : fragment));
