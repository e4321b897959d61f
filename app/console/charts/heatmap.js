import { TruncatedText } from "../components/layout.js";
import { html } from "../lib/preact.js";

const MAX_SIZE_WITH_VALUES = 12;
const MAX_SIZE_WITH_HORIZONTAL_LABELS = 5;

/**
 * A square matrix whose rows and columns share `names`. `getCell(row, column)` returns `{text, intensity,
 * description, className}`, with `intensity` from 0 to 1. A large matrix shows its values only in tooltips.
 */
export function Heatmap({ label, names, getCell }) {
  const isDense = names.length > MAX_SIZE_WITH_VALUES;
  function renderCell(row, column) {
    const { text, intensity, description, className = "series-0" } = getCell(row, column);
    return html`
      <td class=${className} title=${description} style=${{ "--intensity": String(intensity) }}>
        <span class=${isDense ? "visually-hidden" : null}>${text}</span>
      </td>`;
  }
  const hasVerticalLabels = names.length > MAX_SIZE_WITH_HORIZONTAL_LABELS;
  return html`
    <div class="heatmap ${isDense ? "dense" : ""} ${hasVerticalLabels ? "vertical-labels" : ""}">
      <table aria-label=${label} style=${{ "--size": String(names.length) }}>
        <thead>
          <tr><td />${names.map((name) => html`<th scope="col"><${TruncatedText} text=${name} /></th>`)}</tr>
        </thead>
        <tbody>
          ${names.map((name, row) => html`
            <tr>
              <th scope="row"><${TruncatedText} text=${name} /></th>${names.map((_, column) => renderCell(row, column))}
            </tr>`)}
        </tbody>
      </table>
    </div>`;
}
