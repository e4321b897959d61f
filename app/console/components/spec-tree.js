// Shows a spec as a tree of members, with their weights.
import { formatCount, formatKind, formatNumber, formatPercent, pluralize } from "../lib/format.js";
import { html, useState } from "../lib/preact.js";
import { Badge, TruncatedText } from "./layout.js";

const COLLAPSED_MEMBER_COUNT = 8;
const ESTIMATOR_NOUNS = { gradient_boosting: "round", adaboost: "round", bagging: "member" };

function summarizeParameters(spec, { rounds = spec.n_estimators }) {
  return [
    rounds && pluralize(rounds, ESTIMATOR_NOUNS[spec.kind] ?? "tree"),
    spec.kind === "voting" && spec.voting && `${spec.voting} vote`,
    spec.kind === "stacking" && spec.cv && `${spec.cv} folds`,
    spec.time_limit && `up to ${formatNumber(spec.time_limit)} s`,
    spec.params && `over ${Object.keys(spec.params).join(", ")}`,
    spec.max_depth && `depth ${spec.max_depth}`,
    spec.learning_rate && `learning rate ${formatNumber(spec.learning_rate)}`,
    spec.kernel && `${spec.kernel} kernel`,
    spec.C && `C ${formatNumber(spec.C)}`,
    spec.n_neighbors && pluralize(spec.n_neighbors, "neighbour"),
    spec.hidden_layer_sizes && `${spec.hidden_layer_sizes.join(" × ")} units`,
  ].filter(Boolean);
}

const getOwnProperty = (object, name) => (object && Object.hasOwn(object, name) ? object[name] : undefined);

function SpecNode({ spec, details = {}, role, weight }) {
  const [isExpanded, setIsExpanded] = useState(false);
  const members = spec.estimators ?? [];
  const visibleMembers =
    isExpanded || members.length <= COLLAPSED_MEMBER_COUNT + 1 ? members : members.slice(0, COLLAPSED_MEMBER_COUNT);
  // Voting weights are fractions. Stacking weights are coefficients of the final estimator.
  const formatWeight =
    spec.kind === "voting" ? (fraction) => formatPercent(fraction, 0) : (coefficient) => `× ${coefficient.toFixed(2)}`;
  function renderMember(member) {
    const memberWeight = getOwnProperty(details.member_weights, member.name);
    return html`
      <${SpecNode} spec=${member} details=${getOwnProperty(details.members, member.name)}
        weight=${memberWeight != null && formatWeight(memberWeight)} />`;
  }
  return html`
    <li>
      <div class="spec-node">
        <div class="grow">
          <div class="row nowrap">
            <strong>${formatKind(spec.kind)}</strong>
            ${spec.name && spec.name !== spec.kind && html`
              <span class="muted"><${TruncatedText} text=${spec.name} /></span>`}
            ${role && html`<${Badge}>${role}<//>`}
          </div>
          <small>${summarizeParameters(spec, details).join(" · ")}</small>
        </div>
        ${weight && html`<span class="weight" title="Weight in the ensemble">${weight}</span>`}
      </div>
      ${(members.length > 0 || spec.estimator) && html`
        <ul>
          ${visibleMembers.map(renderMember)}
          ${visibleMembers !== members && html`
            <li>
              <button type="button" class="small" onClick=${() => setIsExpanded(true)}>
                Show all ${formatCount(members.length)}
              </button>
            </li>`}
          ${spec.estimator && html`
            <${SpecNode} spec=${spec.estimator} role=${spec.params ? "tuned" : "base estimator"} />`}
          ${spec.final_estimator && html`
            <${SpecNode} spec=${spec.final_estimator} details=${details.final_estimator} role="final estimator" />`}
        </ul>`}
    </li>`;
}

export const SpecTree = ({ spec, details }) =>
  html`<ul class="spec-tree" aria-label="Structure"><${SpecNode} spec=${spec} details=${details} /></ul>`;
