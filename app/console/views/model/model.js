// The model page: header and tabs.

import { DeleteButton } from "../../components/delete-button.js";
import { AsyncPage } from "../../components/feedback.js";
import { PageHeader, Tabs } from "../../components/layout.js";
import { encodePath } from "../../lib/api.js";
import { useFetch } from "../../lib/async-hooks.js";
import { formatKind, formatModelName, formatRelativeTime } from "../../lib/format.js";
import { html } from "../../lib/preact.js";
import { replaceRoute, routes } from "../../lib/routes.js";
import { AliasBadges } from "../models.js";
import { PlaygroundTab } from "../playground/playground.js";
import { ScoreFileTab } from "../score/score-file.js";
import { getRetrainRoute } from "../train/retrain.js";
import { DriftTab } from "./drift.js";
import { EffectsTab } from "./effects.js";
import { EvaluationTab } from "./evaluation.js";
import { MembersTab } from "./members.js";
import { OverviewTab } from "./overview.js";
import { VersionsTab } from "./versions.js";

const PARENT_LINK = { name: "Models", href: routes.models() };
const TABS = [
  ["", "Overview", OverviewTab],
  ["evaluation", "Evaluation", EvaluationTab],
  ["members", "Members", MembersTab],
  ["effects", "Effects", EffectsTab],
  ["try", "Try it", PlaygroundTab],
  ["score", "Score a file", ScoreFileTab],
  ["drift", "Drift", DriftTab],
  ["versions", "Versions and export", VersionsTab],
];

function ModelDetails({ model, reload, tab, query }) {
  const [currentTab, , Tab] = TABS.find(([tabName]) => tabName === tab) ?? TABS[0];
  const apiPath = encodePath`v1/models/${model.id}`;
  const createdAt = formatRelativeTime(model.created_at);
  const description = `${formatKind(model.kind)} · predicts ${model.target} · created ${createdAt}`;
  return html`
    <${PageHeader} title=${formatModelName(model)} parent=${PARENT_LINK} description=${description}
      badges=${html`<${AliasBadges} model=${model} />`}>
      <${DeleteButton} name=${formatModelName(model)} description="Requests to this version will fail."
        apiPath=${apiPath} onDeleted=${() => replaceRoute(routes.models())} />
      ${model.dataset_id && html`
        <a class="button" href=${routes.compare(model.dataset_id)}>Compare</a>
        <a class="button" href=${getRetrainRoute(model)}>Train again</a>`}
    <//>
    <${Tabs} tabs=${TABS} current=${currentTab} getHref=${(tabName) => routes.model(model.id, tabName)} />
    <${Tab} model=${model} apiPath=${apiPath} query=${query} onChanged=${reload} />`;
}

export function ModelView({ id, tab, query }) {
  const apiPath = encodePath`v1/models/${id}`;
  const result = useFetch(apiPath);
  // A predict-only key cannot read the model, but can use the prediction form and score a file.
  if (result.error?.status === 403 && ["try", "score"].includes(tab)) {
    const tabProps = { model: { id, predictOnly: true }, apiPath, query };
    return html`<${PageHeader} title=${id} /><${PlaygroundTab} ...${tabProps} /><${ScoreFileTab} ...${tabProps} />`;
  }
  const renderModel = (model) =>
    html`<${ModelDetails} model=${model} reload=${result.reload} tab=${tab} query=${query} />`;
  return html`<${AsyncPage} result=${result} parent=${PARENT_LINK}>${renderModel}<//>`;
}
