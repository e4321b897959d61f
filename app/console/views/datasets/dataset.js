import { DeleteButton } from "../../components/delete-button.js";
import { AsyncPage, ErrorAlert, WarningList } from "../../components/feedback.js";
import { Card, PageHeader, Tabs } from "../../components/layout.js";
import { ReadOptionFields } from "../../components/read-options.js";
import { encodePath, postJson } from "../../lib/api.js";
import { useAction, useFetch } from "../../lib/async-hooks.js";
import { formatBytes, formatRelativeTime, getDatasetName, pluralize } from "../../lib/format.js";
import { html, useState } from "../../lib/preact.js";
import { navigate, replaceRoute, routes } from "../../lib/routes.js";
import { ColumnsTab } from "./columns.js";
import { RowsTab } from "./rows.js";

const PARENT_LINK = { name: "Data", href: routes.datasets() };
const TABS = [
  ["", "Columns"],
  ["rows", "Rows"],
  ["reading", "Read options"],
];

const getTrainRoute = (id) => routes.train({ dataset_id: id });

function PendingChanges({ changeCount, rereadAction, onDiscard }) {
  return html`
    <div class="pending-changes stack tight">
      <${ErrorAlert} error=${rereadAction.error} />
      <div class="row">
        <span class="grow">${pluralize(changeCount, "change")}. Applying re-parses the file into a new dataset.</span>
        <button type="button" onClick=${onDiscard}>Discard</button>
        <button type="button" class="primary" aria-busy=${rereadAction.busy}
          onClick=${() => rereadAction.run(routes.dataset)}>
          Apply
        </button>
      </div>
    </div>`;
}

function DatasetDetails({ dataset, tab }) {
  const [types, setTypes] = useState({});
  const [options, setOptions] = useState({});
  const apiPath = encodePath`v1/datasets/${dataset.id}`;
  const rereadAction = useAction(async (getRoute) => {
    const newDataset = await postJson(`${apiPath}/reread`, { ...options, types });
    navigate(getRoute(newDataset.id));
  });
  const changeCount = Object.keys(types).length + Object.keys(options).length;
  function discardChanges() {
    setTypes({});
    setOptions({});
    rereadAction.clear();
  }

  function renderTab() {
    if (tab === "rows") return html`<${RowsTab} dataset=${dataset} />`;
    if (tab !== "reading") return html`<${ColumnsTab} dataset=${dataset} types=${types} onTypesChange=${setTypes} />`;
    return html`
      <${Card} title="Read options" description="An empty field keeps the detected value.">
        <${ReadOptionFields} options=${options} detected=${dataset.reading}
          errorDetails=${rereadAction.error?.errorDetails} onChange=${setOptions} />
      <//>`;
  }
  const summary = [pluralize(dataset.rows, "row"), pluralize(dataset.n_columns, "column"), formatBytes(dataset.size)];
  return html`
    <${PageHeader} title=${getDatasetName(dataset)} parent=${PARENT_LINK}
      description="${summary.join(" · ")} · uploaded ${formatRelativeTime(dataset.created_at)}">
      <${DeleteButton} name=${getDatasetName(dataset)} description="Models that were trained on it are kept."
        apiPath=${apiPath} onDeleted=${() => replaceRoute(routes.datasets())} />
      <a class="button" href=${routes.compare(dataset.id)}>Compare models</a>
      ${changeCount
        ? html`
          <button type="button" class="primary" onClick=${() => rereadAction.run(getTrainRoute)}>
            Apply and train
          </button>`
        : html`<a class="button primary" href=${getTrainRoute(dataset.id)}>Train a model</a>`}
    <//>
    <${Tabs} tabs=${TABS} current=${tab} getHref=${(tabName) => routes.dataset(dataset.id, tabName)} />
    <${WarningList} warnings=${dataset.warnings.filter(({ column }) => column == null)} />
    ${renderTab()}
    ${changeCount > 0 && html`
      <${PendingChanges} changeCount=${changeCount} rereadAction=${rereadAction} onDiscard=${discardChanges} />`}`;
}

export const DatasetView = ({ id, tab }) => html`
  <${AsyncPage} result=${useFetch(encodePath`v1/datasets/${id}`)} parent=${PARENT_LINK}>
    ${(dataset) => html`<${DatasetDetails} dataset=${dataset} tab=${tab} />`}
  <//>`;
