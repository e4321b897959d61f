// Compact charts of a column's distribution, for use in a table cell.

import { TruncatedText } from "../components/layout.js";
import { formatPercent } from "../lib/format.js";
import { html } from "../lib/preact.js";

const MAX_DRAWN_CATEGORIES = 8;
const MAX_LABELLED_CATEGORIES = 2;

export function MiniHistogram({ fractions, low, high }) {
  const maxFraction = Math.max(...fractions);
  return html`
    <div class="distribution" role="img" aria-label="Values from ${low} to ${high}">
      <div class="bins">
        ${fractions.map((fraction) => html`
          <i class=${fraction ? null : "empty-bin"} title=${formatPercent(fraction)}
            style=${{ height: `${(100 * fraction) / maxFraction}%` }} />`)}
      </div>
      <div class="range-labels"><span>${low}</span><span>${high}</span></div>
    </div>`;
}

export const CategoryBar = ({ categories, total }) => html`
  <div class="distribution">
    <div class="category-bar">
      ${categories.slice(0, MAX_DRAWN_CATEGORIES).map(({ value, count }, index) => html`
        <i title="${value}: ${formatPercent(count / total)}"
          style=${{ width: `${(100 * count) / total}%`, opacity: 0.72 ** index }} />`)}
    </div>
    <div class="range-labels">
      ${categories.slice(0, MAX_LABELLED_CATEGORIES).map(({ value, count }) => html`
        <span class="category"><${TruncatedText} text=${value} /><b>${formatPercent(count / total, 0)}</b></span>`)}
    </div>
  </div>`;
