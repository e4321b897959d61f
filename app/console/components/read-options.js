// Form fields for read options, and a drop zone for tables that includes them.
import { OPTION_LABELS } from "../lib/format.js";
import { useSchemas } from "../lib/openapi.js";
import { html, useState } from "../lib/preact.js";
import { FileDropZone } from "./drop-zone.js";
import { AsyncContent } from "./feedback.js";
import { Disclosure, SelectField, toOptions } from "./fields.js";
import { Card } from "./layout.js";
import { findFieldError, SchemaField, withField } from "./schema-field.js";

export const COLUMN_TYPES = toOptions(["number", "category", "datetime", "text"]);

const VALUE_LABELS = new Map([
  [".", "point"],
  [",", "comma"],
  [";", "semicolon"],
  ["|", "pipe"],
  ["\t", "tab"],
  [" ", "space"],
  ['"', "double"],
  ["'", "single"],
  ["dmy", "day first"],
  ["mdy", "month first"],
  ["ymd", "year first"],
]);
const HINTS = {
  skip_rows: "Includes empty rows.",
  skip_footer: "Such as totals or notes.",
  decimal: "Determines whether 1,234 is a decimal or an integer.",
  date_order: "Determines how 01/02/2024 is parsed.",
  missing: "Such as -999 or unknown.",
};

/** Fields for the read options. `detected` holds the previously detected values, and `children` are extra fields. */
export function ReadOptionFields({ options, detected = {}, errorDetails, onChange, children }) {
  const renderFields = (getSchema) => html`
    <div class="fields">
      ${children}
      ${Object.entries(getSchema("ReadOptions").properties).map(([name, field]) =>
          name !== "types" &&
          html`
        <${SchemaField} name=${name} label=${OPTION_LABELS.get(name)} field=${field} getSchema=${getSchema}
          description=${HINTS[name]} valueLabels=${VALUE_LABELS} defaultLabel="Detected" value=${options[name]}
          defaultValue=${detected[name]} error=${findFieldError(errorDetails, name)}
          onChange=${(value) => onChange(withField(options, name, value))} />`)}
    </div>`;
  return html`<${AsyncContent} result=${useSchemas()}>${renderFields}<//>`;
}

/**
 * A `FileDropZone` whose `onFile(file, sendFile, query)` also receives the read options.
 * The options open if the file is rejected, with a type field for each column that the error names.
 */
export function TableDropZone({ onFile, ...dropZoneProps }) {
  const [options, setOptions] = useState({});
  const [types, setTypes] = useState({});
  const query = { ...options, types: Object.entries(types).map((pair) => pair.join(":")) };
  if (options.subtotal_lines) query.subtotal_lines = String(options.subtotal_lines); // one comma-separated value
  function renderReadOptions(error, retry) {
    const isRejected = error?.status === 422;
    const cellErrors = (error?.errorDetails ?? []).filter(({ column, value }) => column != null && value != null);
    const columns = new Set([...Object.keys(types), ...cellErrors.map(({ column }) => column)]);
    const renderTypeField = (name) => html`
      <${SelectField} label="Type of ${name}" emptyLabel="Detected" options=${COLUMN_TYPES}
        value=${Object.hasOwn(types, name) ? types[name] : undefined}
        onChange=${(type) => setTypes(withField(types, name, type))} />`;
    return html`
      <${Disclosure} summary="Read options" forceOpen=${isRejected}>
        <${Card}>
          <${ReadOptionFields} options=${options} errorDetails=${error?.errorDetails} onChange=${setOptions}>
            ${[...columns].map(renderTypeField)}
          <//>
          ${isRejected && html`
            <div class="row"><button type="button" class="primary" onClick=${retry}>Retry upload</button></div>`}
        <//>
      <//>`;
  }
  return html`
    <div class="stack tight">
      <${FileDropZone} description="CSV, Excel, Parquet or JSON" ...${dropZoneProps}
        onFile=${(file, sendFile) => onFile(file, sendFile, query)} renderFooter=${renderReadOptions} />
    </div>`;
}
