import { FileDropZone } from "../components/drop-zone.js";
import { EmptyState } from "../components/feedback.js";
import { Disclosure } from "../components/fields.js";
import { Badge, Card, PageHeader, TruncatedText } from "../components/layout.js";
import { PaginatedList, Table } from "../components/table.js";
import { EMPTY_VALUE, formatKind, formatModelName, formatRelativeTime } from "../lib/format.js";
import { getMetric } from "../lib/metrics.js";
import { html } from "../lib/preact.js";
import { navigate, routes } from "../lib/routes.js";

export const AliasBadges = ({ model }) =>
  model.aliases?.map((alias) => html`<${Badge} variant="success"><${TruncatedText} text=${alias} /><//>`);

function PrimaryScore({ model: { metrics } }) {
  if (!metrics) return EMPTY_VALUE;
  const { key, name, format } = getMetric(metrics.headline.metric);
  return html`<strong>${format(metrics[key])}</strong><small>${name}</small>`;
}

/** A table of models. Links open the tab `tab`, and the model `currentId` is highlighted. */
export function ModelTable({ models, tab, currentId }) {
  const renderLink = (model) => html`
    <div class="row">
      <a href=${routes.model(model.id, tab)}><${TruncatedText} text=${formatModelName(model)} /></a>
      <${AliasBadges} model=${model} />
    </div>`;
  const columns = [
    { name: "Model", renderCell: renderLink },
    {
      name: "Method",
      hideOnMobile: true,
      renderCell: (model) => `${formatKind(model.kind)}${model.parent_id ? ", post-processed" : ""}`,
    },
    { name: "Target", hideOnMobile: true, renderCell: (model) => html`<${TruncatedText} text=${model.target} />` },
    { name: "Score", numeric: true, renderCell: (model) => html`<${PrimaryScore} model=${model} />` },
    { name: "Created", numeric: true, hideOnMobile: true, renderCell: (model) => formatRelativeTime(model.created_at) },
  ];
  return html`
    <${Table} label="Models" columns=${columns} rows=${models} isHighlighted=${({ id }) => id === currentId} />`;
}

export const NoModels = ({ description, request }) => html`
  <${EmptyState} title="No models yet" description=${description}>
    <a class="button primary" href=${routes.train(request)}>Train a model</a>
  <//>`;

async function importModel(_, sendFile) {
  const response = await sendFile("v1/models/import");
  navigate(routes.model((await response.json()).id));
}

export const ModelsView = () => html`
  <${PageHeader} title="Models" description="All model versions, newest first." />
  <${Card} flush>
    <${PaginatedList} apiPath="v1/models" itemsLabel="models" empty=${html`<${NoModels}
      description="Training needs only a dataset and a target column." />`}>
      ${(models) => html`<${ModelTable} models=${models} />`}
    <//>
  <//>
  <${Disclosure} summary="Import a model">
    <${FileDropZone} title="Drop a model file here, or choose one" description="An exported .ensemblery file"
      busyLabel="Validating the model" onFile=${importModel} />
  <//>`;
