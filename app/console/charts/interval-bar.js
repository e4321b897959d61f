import { html } from "../lib/preact.js";
import { makeLinearScale } from "./scale.js";

/** A point estimate, its interval and a `reference` marker on one axis. Decorative: nearby text gives the values. */
export function IntervalBar({ domain, value, low, high, reference }) {
  const scale = makeLinearScale(domain, [0, 100]);
  const toPercent = (position) => Math.max(0, Math.min(100, scale(position)));
  return html`
    <div class="interval-bar" aria-hidden="true">
      ${low != null && html`
        <i style=${{ left: `${toPercent(low)}%`, width: `${toPercent(high) - toPercent(low)}%` }} />`}
      ${reference != null && html`<b style=${{ left: `${toPercent(reference)}%` }} />`}
      <span style=${{ left: `${toPercent(value)}%` }} />
    </div>`;
}
