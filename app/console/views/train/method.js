import { Card } from "../../components/layout.js";
import { formatKind } from "../../lib/format.js";
import { html } from "../../lib/preact.js";
import { createSpec } from "./kinds.js";
import { SpecCard } from "./spec-card.js";

export const AUTO_SPEC = { kind: "auto", time_limit: 30 };

// Shortcuts. The spec card below them offers every kind.
const COMMON_KINDS = {
  auto: "Searches for models and blends the best",
  gradient_boosting: "Fast and accurate on tabular data",
  random_forest: "Robust, with little tuning",
  stacking: "Combines any members with a final estimator",
};

export function MethodCard({ request: { spec }, makeSetter, getSchema, plan, errorDetails }) {
  const selectKind = (kind) =>
    kind !== spec.kind && makeSetter("spec")(kind === "auto" ? AUTO_SPEC : createSpec(kind, getSchema, spec));
  return html`
    <${Card} title="Method">
      <div class="tiles half-width" role="group" aria-label="Common methods">
        ${Object.entries(COMMON_KINDS).map(([kind, description]) => html`
          <button type="button" class="tile" aria-pressed=${kind === spec.kind} onClick=${() => selectKind(kind)}>
            <strong>${formatKind(kind)}</strong><span class="muted">${description}</span>
          </button>`)}
      </div>
      <${SpecCard} spec=${spec} resolvedSpec=${plan?.spec} fieldPath="spec" title="Method" getSchema=${getSchema}
        errorDetails=${errorDetails} onChange=${makeSetter("spec")} />
    <//>`;
}
