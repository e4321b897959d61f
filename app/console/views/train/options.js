// The advanced fields of a training job.

import { Checkbox, Disclosure, FieldError, SelectField, toOptions, useSearch } from "../../components/fields.js";
import { Card, TruncatedText } from "../../components/layout.js";
import { findFieldError, SchemaField, withField } from "../../components/schema-field.js";
import { usePagination } from "../../components/table.js";
import { html } from "../../lib/preact.js";

const ADVANCED_FIELDS = ["evaluation", "weight", "seed"];
const METHOD_LABELS = new Map([
  ["auto", "automatic"],
  ["oob", "out-of-bag"],
  ["cv", "cross-validation"],
]);

function FeatureSelector({ columns, excluded, error, onChange }) {
  const [matches, searchInput] = useSearch(columns, "Find a column");
  const [pageItems, pager] = usePagination(matches, "columns", 30);
  function setIncluded(name, isIncluded) {
    const nextExcluded = isIncluded ? excluded.filter((excludedName) => excludedName !== name) : [...excluded, name];
    onChange(nextExcluded.length ? nextExcluded : undefined);
  }
  return html`
    <div class="stack tight">
      <p class="hint">Exclude columns that are unavailable at prediction time, to avoid leakage.</p>
      ${searchInput}
      <div class="fields compact">
        ${pageItems.map(({ name }) => html`
          <${Checkbox} label=${html`<${TruncatedText} text=${name} />`} value=${!excluded.includes(name)}
            onChange=${(isIncluded) => setIncluded(name, isIncluded)} />`)}
      </div>
      ${pager}
      <${FieldError} error=${error} />
    </div>`;
}

export function OptionsCard({ request, makeSetter, getSchema, errorDetails, columns }) {
  const nonTargetColumns = columns.filter(({ name }) => name !== request.target);
  const excluded = request.exclude ?? [];
  const getColumnNames = (...types) =>
    nonTargetColumns.filter(({ type }) => !types.length || types.includes(type)).map(({ name }) => name);
  const bindJobField = (name) => ({
    name,
    field: getSchema("JobRequest").properties[name],
    value: request[name],
    error: findFieldError(errorDetails, name),
    onChange: makeSetter(name),
  });
  const bindEvaluationField = (name) => ({
    name,
    field: getSchema("Evaluation").properties[name],
    value: request.evaluation?.[name],
    error: findFieldError(errorDetails, `evaluation.${name}`),
    onChange(value) {
      const nextEvaluation = withField(request.evaluation, name, value);
      makeSetter("evaluation")(Object.keys(nextEvaluation).length ? nextEvaluation : undefined);
    },
  });
  const renderColumnSelect = (label, { field, ...fieldProps }, columnNames) => html`
    <${SelectField} label=${label} hint=${field.description} emptyLabel="None" options=${toOptions(columnNames)}
      ...${fieldProps} />`;

  return html`
    <${Card} title="Options">
      <${Disclosure} summary="Feature columns${excluded.length ? ` (${excluded.length} excluded)` : ""}"
        forceOpen=${findFieldError(errorDetails, "exclude")}>
        <${FeatureSelector} columns=${nonTargetColumns.filter(({ left_out }) => !left_out)} excluded=${excluded}
          error=${findFieldError(errorDetails, "exclude")} onChange=${makeSetter("exclude")} />
      <//>
      <${Disclosure} summary="Evaluation, weights and seed"
        forceOpen=${ADVANCED_FIELDS.some((name) => findFieldError(errorDetails, name))}>
        <div class="fields">
          <${SchemaField} label="Evaluation" description="How rows are held out to score the model."
            valueLabels=${METHOD_LABELS} getSchema=${getSchema} ...${bindEvaluationField("method")} />
          <${SchemaField} description="For cross-validation." defaultValue=${5} getSchema=${getSchema}
            ...${bindEvaluationField("folds")} />
          <${SchemaField} description="Fraction of rows in the holdout set." defaultValue=${0.2} getSchema=${getSchema}
            ...${bindEvaluationField("holdout")} />
          ${renderColumnSelect("Group column", bindEvaluationField("group"), getColumnNames())}
          ${renderColumnSelect("Time column", bindEvaluationField("time"), getColumnNames("number", "datetime"))}
          ${renderColumnSelect("Weight column", bindJobField("weight"), getColumnNames("number"))}
          <${SchemaField} getSchema=${getSchema} ...${bindJobField("seed")} />
        </div>
      <//>
    <//>`;
}
