// Feature importances and partial dependence.

import { BarChart } from "../../charts/bars.js";
import { SegmentedControl, useSearch } from "../../components/fields.js";
import { Card } from "../../components/layout.js";
import { usePagination } from "../../components/table.js";
import { withQuery } from "../../lib/api.js";
import { formatPercent } from "../../lib/format.js";
import { html, useState } from "../../lib/preact.js";
import { routes } from "../../lib/routes.js";
import { PartialDependenceCard } from "./partial-dependence.js";

const IMPORTANCE_METHODS = {
  permutation: ["Permutation", "Increase in held-out loss when a feature is shuffled, normalized."],
  impurity: ["Impurity", "Total split gain in training. Biased towards high-cardinality features."],
};

const getImportances = (model, method) =>
  (method === "permutation" && model.permutation_importances) ||
  (model.importance_method === method && model.feature_importances);
const getAvailableMethods = (model) =>
  Object.keys(IMPORTANCE_METHODS).filter((method) => getImportances(model, method));

/** Returns [feature, importance] pairs in descending order of importance. */
export const getSortedImportances = (model, method = getAvailableMethods(model)[0]) =>
  Object.entries(getImportances(model, method) || {}).sort((a, b) => b[1] - a[1]);

export const getEffectRoute = (model, column) => withQuery(routes.model(model.id, "effects"), { column });

function ImportanceCard({ model, column }) {
  const methods = getAvailableMethods(model);
  const [method, setMethod] = useState(methods[0]);
  const bars = getSortedImportances(model, method).map(([name, value]) => ({
    name,
    value,
    href: getEffectRoute(model, name),
    className: name === column ? "series-0" : "series-0 dimmed",
  }));
  const [matches, searchInput] = useSearch(bars, "Find a column");
  const [pageItems, pager] = usePagination(matches, "columns", 15);
  const options = methods.map((key) => [key, IMPORTANCE_METHODS[key][0]]);
  return html`
    <${Card} title="Feature importance" description=${IMPORTANCE_METHODS[method][1]}>
      ${(searchInput || methods.length > 1) && html`
        <div class="row">
          ${methods.length > 1 && html`
            <${SegmentedControl} label="Method" options=${options} value=${method} onChange=${setMethod} />`}
          ${searchInput}
        </div>`}
      <${BarChart} label="Importances" bars=${pageItems} format=${formatPercent} domain=${[0, bars[0].value || 1]} />
      ${!pageItems.length && html`<p class="muted">No column matches.</p>`}
      ${pager}
    <//>`;
}

export function EffectsTab({ model, apiPath, query }) {
  const topFeature = getSortedImportances(model)[0]?.[0];
  const column = query.get("column") ?? topFeature ?? model.features[0];
  return html`
    <div class="two-column align-top">
      ${topFeature !== undefined && html`<${ImportanceCard} model=${model} column=${column} />`}
      <${PartialDependenceCard} model=${model} apiPath=${apiPath} column=${column}
        getHref=${(name) => getEffectRoute(model, name)} />
    </div>`;
}
