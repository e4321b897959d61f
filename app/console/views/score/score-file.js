// Scores a file in one request. A file that exceeds the request limits is uploaded and scored as a batch.

import { WarningList } from "../../components/feedback.js";
import { Checkbox, SelectField, toOptions } from "../../components/fields.js";
import { Icon } from "../../components/icon.js";
import { Card, TruncatedText } from "../../components/layout.js";
import { TableDropZone } from "../../components/read-options.js";
import { findFieldError } from "../../components/schema-field.js";
import { postJson, saveBlob, WARNINGS_HEADER, withQuery } from "../../lib/api.js";
import { formatBytes } from "../../lib/format.js";
import { html, useState } from "../../lib/preact.js";
import { BatchList, getResultFilename } from "./batches.js";

const OUTPUT_FORMATS = [
  ["csv", "CSV"],
  ["csv_semicolon", "CSV with semicolons and decimal commas"],
  ["parquet", "Parquet"],
];
const COVERAGE = 0.9;

const needsBatch = (error) =>
  error.status === 413 || ["explain", "outputs"].some((field) => findFieldError(error.errorDetails, field));

const ResultAlert = ({ name, blob }) => html`
  <div class="alert success" role="status">
    <${Icon} name="check" />
    <span class="grow row nowrap"><${TruncatedText} text=${name} /><small>${formatBytes(blob.size)}</small></span>
    <button type="button" class="primary" onClick=${() => saveBlob(blob, name)}>
      <${Icon} name="download" />Download
    </button>
  </div>`;

export function ScoreFileTab({ model, apiPath }) {
  const [output, setOutput] = useState("csv");
  const [keepColumns, setKeepColumns] = useState(true);
  const [explain, setExplain] = useState(false);
  const [explainClass, setExplainClass] = useState();
  const [withCoverage, setWithCoverage] = useState(false);
  const [result, setResult] = useState();
  const [listVersion, setListVersion] = useState(0);
  const refreshBatches = () => setListVersion((count) => count + 1);

  async function scoreFile(file, sendFile, readOptions) {
    const options = { output, explain, id_columns: keepColumns ? ["*"] : [], coverage: withCoverage ? COVERAGE : null };
    if (explain) options.explain_class = explainClass;
    setResult();
    try {
      const response = await sendFile(withQuery(`${apiPath}/predict`, { ...options, ...readOptions }));
      const warnings = JSON.parse(response.headers.get(WARNINGS_HEADER));
      setResult({ name: getResultFilename(file.name, output), blob: await response.blob(), warnings });
    } catch (error) {
      if (model.predictOnly || !needsBatch(error)) throw error;
      const dataset = await (await sendFile(withQuery("v1/datasets", { name: file.name, ...readOptions }))).json();
      await postJson("v1/batches", { model: model.id, dataset_id: dataset.id, ...options });
      setResult({ warnings: dataset.warnings.filter(({ column }) => column == null) });
      refreshBatches();
    }
  }
  const coverageOutput = model.classes ? "prediction sets" : "prediction intervals";
  return html`
    <${Card} title="Score a file" description="Predicts each row. The file needs the model's columns, in any order.">
      <div class="fields half-width">
        <div class="stack tight">
          <${Checkbox} label="Include the input columns" value=${keepColumns} onChange=${setKeepColumns} />
          <${Checkbox} label="Add explanations" value=${explain} onChange=${setExplain} />
          ${model.metrics && html`
            <${Checkbox} label="Add 90% ${coverageOutput}" value=${withCoverage} onChange=${setWithCoverage} />`}
        </div>
        <${SelectField} label="Output format" options=${OUTPUT_FORMATS} value=${output} onChange=${setOutput}
          hint="Excel in most of Europe expects semicolons." />
        ${explain && model.classes && html`
          <${SelectField} label="Class to explain" options=${toOptions(model.classes)} value=${explainClass}
            emptyLabel=${model.classes.length === 2 ? `Positive class (${model.positive_class})` : "Predicted class"}
            onChange=${setExplainClass} />`}
      </div>
      <${TableDropZone} title="Drop a file to score, or choose one" busyLabel="Scoring the rows" onFile=${scoreFile} />
      ${result?.blob && html`<${ResultAlert} ...${result} />`}
      <${WarningList} warnings=${result?.warnings} />
      ${!model.predictOnly && html`<${BatchList} key=${listVersion} model=${model} onRemoved=${refreshBatches} />`}
    <//>`;
}
