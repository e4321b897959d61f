// A model's scoring batches. Their results stay on the server until they are deleted.

import { useDatasetName } from "../../components/datasets.js";
import { ErrorAlert, WarningList } from "../../components/feedback.js";
import { Icon } from "../../components/icon.js";
import { TruncatedText } from "../../components/layout.js";
import { PaginatedList } from "../../components/table.js";
import { deleteResource, downloadFile, encodePath, postJson } from "../../lib/api.js";
import { useAction } from "../../lib/async-hooks.js";
import { formatBytes, formatRelativeTime, pluralize, removeExtension } from "../../lib/format.js";
import { html } from "../../lib/preact.js";
import { isUnfinished, JobState } from "../jobs.js";

export const getResultFilename = (name, output) =>
  `${removeExtension(name)}-scored.${output === "parquet" ? "parquet" : "csv"}`;

function BatchItem({ batch, onRemoved }) {
  const apiPath = encodePath`v1/batches/${batch.id}`;
  const name = useDatasetName(batch.dataset_id);
  const batchAction = useAction((action) => action());
  const renderButton = (content, action, className = "") =>
    html`<button type="button" class="small ${className}" onClick=${() => batchAction.run(action)}>${content}</button>`;
  const downloadResult = () => downloadFile(`${apiPath}/result`, getResultFilename(name, batch.output));
  return html`
    <li class="stack tight">
      <div class="row" aria-busy=${batchAction.busy}>
        <span class="grow">
          <${TruncatedText} text=${name} />
          <small>
            ${pluralize(batch.rows, "row")}${batch.explain && ", with explanations"}
            ${` · ${formatRelativeTime(batch.created_at)}`}
            ${batch.size && ` · ${formatBytes(batch.size)}`}
          </small>
        </span>
        <${JobState} job=${batch} />
        ${batch.status === "succeeded" &&
          renderButton(html`<${Icon} name="download" />Download`, downloadResult, "primary")}
        ${isUnfinished(batch)
          ? renderButton("Cancel", () => postJson(`${apiPath}/cancel`))
          : renderButton("Delete", () => deleteResource(apiPath).then(onRemoved))}
      </div>
      <${ErrorAlert}
        error=${batchAction.error ?? (batch.error && { message: batch.error, errorDetails: batch.errors })} />
      <${WarningList} warnings=${batch.warnings} />
    </li>`;
}

export const BatchList = ({ model, onRemoved }) => html`
  <${PaginatedList} apiPath="v1/batches" query=${{ model_id: model.id }} itemsLabel="batches" pageSize=${5}
    getRefreshMs=${({ items }) => items.some(isUnfinished) && 500}>
    ${(batches) => html`
      <ul class="batches" aria-label="Batches">
        ${batches.map((batch) => html`<${BatchItem} key=${batch.id} batch=${batch} onRemoved=${onRemoved} />`)}
      </ul>`}
  <//>`;
