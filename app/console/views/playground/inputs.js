// An input control for each feature of a model.

import { Field, parseNumberOrText, Select, TextInput, toOptions, useSearch } from "../../components/fields.js";
import { Card } from "../../components/layout.js";
import { usePagination } from "../../components/table.js";
import { formatNumber } from "../../lib/format.js";
import { html } from "../../lib/preact.js";

const MAX_LISTED_CATEGORIES = 500;
const MAX_HINT_ITEMS = 8;

/** Returns a power of ten that gives 50 to 500 slider steps, and at least 1 if the column looks like integers. */
function computeSliderStep({ minimum, maximum, examples }) {
  const step = 10 ** Math.floor(Math.log10((maximum - minimum) / 50));
  return [minimum, maximum, examples[0] ?? 0].every(Number.isInteger) ? Math.max(1, step) : step;
}

function NumberInput({ name, property, value, onChange, ...attributes }) {
  const { minimum, maximum } = property;
  const step = computeSliderStep(property);
  return html`
    <div class="slider-field">
      <${TextInput} ...${attributes} placeholder="missing" parse=${parseNumberOrText} value=${value}
        onChange=${onChange} />
      ${minimum < maximum && html`
        <input type="range" aria-label="Slider for ${name}" tabindex="-1" step=${step}
          min=${Number((Math.floor(minimum / step) * step).toPrecision(12))} max=${maximum}
          value=${typeof value === "number" ? value : minimum}
          onInput=${(event) => onChange(Number(event.target.value))} />`}
    </div>`;
}

function FeatureInput({ name, property, ...controlProps }) {
  if (property["x-type"] === "number")
    return html`<${NumberInput} name=${name} property=${property} ...${controlProps} />`;
  const categories = property.enum?.filter((category) => category !== null);
  if (categories?.length <= MAX_LISTED_CATEGORIES)
    return html`<${Select} emptyLabel="(missing)" options=${toOptions(categories)} ...${controlProps} />`;
  return html`
    <${TextInput} placeholder="missing" suggestions=${categories?.slice(0, MAX_LISTED_CATEGORIES)}
      ...${controlProps} />`;
}

function formatHint(property) {
  const separator = JSON.stringify(property["x-separator"]);
  const items = property.items?.enum.slice(0, MAX_HINT_ITEMS);
  if (items) return `Items separated by ${separator}, such as ${items.join(", ")}`;
  if (property["x-part-count"]) return `${property["x-part-count"]} parts separated by ${separator}`;
  const low = property.minimum ?? property["x-minimum"];
  const high = property.maximum ?? property["x-maximum"];
  return low == null ? undefined : `${formatNumber(low)} to ${formatNumber(high)} ${property["x-unit"] ?? ""}`;
}

export function InputsCard({ names, properties, row, errorDetails, onChange, onReset, children }) {
  const [matches, searchInput] = useSearch(
    names.map((name) => ({ name })),
    "Find a column",
  );
  const [pageItems, pager] = usePagination(matches, "columns", 24);
  const resetButton = html`
    <button type="button" class="small" aria-disabled=${!onReset} onClick=${onReset}>Reset</button>`;
  return html`
    <${Card} title="Inputs" description="Sorted by feature importance." actions=${resetButton}>
      ${children}
      ${searchInput}
      <div class="fields half-width">
        ${pageItems.map(({ name }) => html`
          <${Field} key=${name} label=${name} hint=${formatHint(properties[name])}
            error=${errorDetails?.find(({ column }) => column === name)?.message}>
            ${(attributes) => html`
              <${FeatureInput} ...${attributes} name=${name} property=${properties[name]} value=${row[name]}
                onChange=${(value) => onChange(name, value)} />`}
          <//>`)}
      </div>
      ${!pageItems.length && html`<p class="muted">No column matches.</p>`}
      ${pager}
    <//>`;
}
