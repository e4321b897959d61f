import { EmptyState } from "../../components/feedback.js";
import { Badge, Card, PageHeader, TruncatedText } from "../../components/layout.js";
import { TableDropZone } from "../../components/read-options.js";
import { PaginatedList, Table } from "../../components/table.js";
import { withQuery } from "../../lib/api.js";
import { formatBytes, formatCount, formatRelativeTime, getDatasetName } from "../../lib/format.js";
import { html } from "../../lib/preact.js";
import { navigate, routes } from "../../lib/routes.js";

async function uploadDataset(file, sendFile, readOptions) {
  const response = await sendFile(withQuery("v1/datasets", { name: file.name, ...readOptions }));
  navigate(routes.dataset((await response.json()).id));
}

export const DatasetDropZone = () => html`
  <${TableDropZone} title="Drop a file here, or choose one" busyLabel="Parsing the table" onFile=${uploadDataset} />`;

const COLUMNS = [
  {
    name: "Name",
    renderCell: (dataset) => html`
      <div class="row nowrap">
        <a href=${routes.dataset(dataset.id)}><${TruncatedText} text=${getDatasetName(dataset)} /></a>
        ${dataset.parent_id && html`<${Badge}>re-parsed<//>`}
      </div>`,
  },
  { name: "Rows", numeric: true, renderCell: (dataset) => formatCount(dataset.rows) },
  { name: "Columns", numeric: true, renderCell: (dataset) => formatCount(dataset.n_columns) },
  { name: "Size", numeric: true, hideOnMobile: true, renderCell: (dataset) => formatBytes(dataset.size) },
  {
    name: "Uploaded",
    numeric: true,
    hideOnMobile: true,
    renderCell: (dataset) => formatRelativeTime(dataset.created_at),
  },
];

export const DatasetsView = () => html`
  <${PageHeader} title="Data" description="Uploaded datasets, newest first." />
  <${DatasetDropZone} />
  <${Card} flush>
    <${PaginatedList} apiPath="v1/datasets" itemsLabel="datasets"
      empty=${html`<${EmptyState} title="No datasets yet" description="Drop a file above to see its columns." />`}>
      ${(datasets) => html`<${Table} label="Datasets" columns=${COLUMNS} rows=${datasets} />`}
    <//>
  <//>`;
