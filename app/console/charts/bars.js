import { TruncatedText } from "../components/layout.js";
import { formatNumber } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { computeExtent, makeLinearScale } from "./scale.js";

/**
 * Horizontal bars from zero, positive or negative. Each of `bars` is `{name, value}`, with an optional `detail`
 * beside the name, `href`, `className`, and `reference` value that is marked on the track.
 */
export function BarChart({ label, bars, format = formatNumber, domain }) {
  const toPercent = makeLinearScale(
    domain ?? computeExtent([0, ...bars.flatMap(({ value, reference }) => [value, reference])]),
    [0, 100],
  );
  const zeroPercent = toPercent(0);
  function renderBar({ name, detail, href, value, reference, className = value < 0 ? "series-1" : "series-0" }) {
    const endPercent = toPercent(value ?? 0);
    const widthPercent = Math.abs(endPercent - zeroPercent);
    const title = html`<${TruncatedText} text=${name} />`;
    return html`
      <li key=${name}>
        <span class="name">
          ${href ? html`<a href=${href}>${title}</a>` : title}
          ${detail != null && html`<span class="muted"><${TruncatedText} text=${detail} /></span>`}
        </span>
        <span class=${zeroPercent > 0 ? "track has-zero-line" : "track"} style=${{ "--zero": `${zeroPercent}%` }}>
          <i class=${className}
            style=${{ left: `${Math.min(zeroPercent, endPercent)}%`, width: `${widthPercent}%` }} />
          ${reference != null && html`<b title=${format(reference)} style=${{ left: `${toPercent(reference)}%` }} />`}
        </span>
        <span class="value">${format(value)}</span>
      </li>`;
  }
  return html`<ul class="bars" aria-label=${label}>${bars.map(renderBar)}</ul>`;
}
