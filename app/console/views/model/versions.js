// The versions and aliases of a model name, post-processing, and export.

import { EmptyState, ErrorAlert } from "../../components/feedback.js";
import { Icon } from "../../components/icon.js";
import { Card } from "../../components/layout.js";
import { PaginatedList } from "../../components/table.js";
import { downloadFile } from "../../lib/api.js";
import { useAction } from "../../lib/async-hooks.js";
import { formatModelName } from "../../lib/format.js";
import { html } from "../../lib/preact.js";
import { ModelTable } from "../models.js";
import { AliasList } from "./aliases.js";
import { PostprocessingCard } from "./postprocessing.js";

const EXPORT_FORMATS = [
  ["ensemblery", "Model file", "Load it in Python without a server, or import it into another server."],
  ["onnx", "ONNX", "Runs in ONNX Runtime. Nearest-neighbour models are not supported."],
];

function ExportCard({ model, apiPath }) {
  const exportAction = useAction((format) =>
    downloadFile(`${apiPath}/export?format=${format}`, `${formatModelName(model)}.${format}`),
  );
  return html`
    <${Card} title="Export" description="Download this version.">
      <div class="tiles" aria-busy=${exportAction.busy}>
        ${EXPORT_FORMATS.map(([format, name, description]) => html`
          <button type="button" class="tile" onClick=${() => exportAction.run(format)}>
            <strong><${Icon} name="download" />${name}</strong><span class="muted">${description}</span>
          </button>`)}
      </div>
      <${ErrorAlert} error=${exportAction.error} />
    <//>`;
}

export function VersionsTab({ model, apiPath, onChanged }) {
  const renderHistory = () => html`
    <${Card} flush title="Versions of ${model.name}">
      <${PaginatedList} key=${model.aliases.join()} apiPath="v1/models" query=${{ name: model.name }}
        itemsLabel="versions" pageSize=${10}>
        ${(models) => html`<${ModelTable} models=${models} tab="versions" currentId=${model.id} />`}
      <//>
    <//>`;
  const unnamedNotice = html`
    <${Card}>
      <${EmptyState} title="This model has no name" description="Train under a name to get versions and aliases." />
    <//>`;
  return html`
    ${model.name ? renderHistory() : unnamedNotice}
    ${model.name && html`<${AliasList} model=${model} onChanged=${onChanged} />`}
    <div class="two-column">
      <${ExportCard} model=${model} apiPath=${apiPath} />
      ${model.classes && model.has_held_out && html`<${PostprocessingCard} model=${model} apiPath=${apiPath} />`}
    </div>`;
}
