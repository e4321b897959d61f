// A form generated from the model's input schema, with a live prediction.

import { buildCurlCommand, CodeBlock } from "../../components/code-block.js";
import { AsyncContent } from "../../components/feedback.js";
import { Disclosure } from "../../components/fields.js";
import { findFieldError, parseJsonOrText } from "../../components/schema-field.js";
import { postJson } from "../../lib/api.js";
import { useAsync, useFetch } from "../../lib/async-hooks.js";
import { formatModelName } from "../../lib/format.js";
import { html, useEffect, useLayoutEffect, useState } from "../../lib/preact.js";
import { useQuerySync } from "../../lib/routes.js";
import { getSortedImportances } from "../model/effects.js";
import { ExplanationCard } from "./explanation.js";
import { InputsCard } from "./inputs.js";
import { PredictionBanner, PredictionCard } from "./prediction.js";

/** Returns the prediction response plus its input `row`. These synthetic rows are excluded from drift monitoring. */
async function fetchPrediction(apiPath, request, signal) {
  try {
    return {
      ...(await postJson(`${apiPath}/predict`, { ...request, monitor: false }, { signal })),
      row: request.rows[0],
    };
  } catch (error) {
    // Too few held-out rows for the requested coverage: predict without an interval or set.
    const coverageError = request.coverage && findFieldError(error.errorDetails, "coverage");
    if (!coverageError) throw error;
    return { ...(await fetchPrediction(apiPath, { rows: request.rows }, signal)), coverageError };
  }
}

/** Keeps at most one request in flight and then sends the latest, so that dragging a slider cannot flood the server. */
function usePrediction(apiPath, request) {
  const latestRequest = JSON.stringify(request);
  const [sentRequest, setSentRequest] = useState(latestRequest);
  const prediction = useAsync(sentRequest, (signal) => fetchPrediction(apiPath, JSON.parse(sentRequest), signal), {
    keepPrevious: true,
  });
  useEffect(() => {
    if (!prediction.loading) setSentRequest(latestRequest);
  }, [latestRequest, prediction.loading]);
  return prediction;
}

function PredictionForm({ model, apiPath, schema, query }) {
  function parseRowFromUrl() {
    const entries = Object.entries(parseJsonOrText(query.get("row") ?? "{}") ?? {});
    return Object.fromEntries(entries.filter(([name]) => schema.required.includes(name)));
  }
  const [changes, setChanges] = useState(parseRowFromUrl);
  useLayoutEffect(() => setChanges(parseRowFromUrl()), [query]);
  const [coverage, setCoverage] = useState(model.metrics ? 0.9 : undefined);
  const [explainClass, setExplainClass] = useState();
  const isEdited = Object.keys(changes).length > 0;
  useQuerySync({ row: isEdited ? JSON.stringify(changes) : null });

  const row = { ...schema.examples[0], ...changes };
  const prediction = usePrediction(apiPath, { rows: [row], coverage });
  const explainRequest = { rows: [row], explain: true, explain_class: explainClass };
  const explanation = usePrediction(apiPath, explainRequest); // a separate request, because it can be much slower
  const names = [...new Set([...getSortedImportances(model).map(([name]) => name), ...schema.required])];
  const command = buildCurlCommand(`v1/models/${formatModelName(model)}/predict`, { ...explainRequest, coverage });
  return html`
    <div class="two-column align-top playground">
      <${InputsCard} names=${names.filter((name) => Object.hasOwn(row, name))} properties=${schema.properties}
        row=${row} errorDetails=${prediction.error?.errorDetails} onReset=${isEdited && (() => setChanges({}))}
        onChange=${(name, value) => setChanges({ ...changes, [name]: value ?? null })}>
        ${prediction.data && html`<${PredictionBanner} ...${prediction.data} />`}
      <//>
      <aside class="stack">
        <${PredictionCard} model=${model} prediction=${prediction} coverage=${coverage}
          onCoverageChange=${setCoverage} />
        ${!prediction.error && html`
          <${ExplanationCard} result=${explanation} classes=${model.classes} explainClass=${explainClass}
            onExplainClassChange=${setExplainClass} />`}
      </aside>
    </div>
    <${Disclosure} summary="Equivalent curl command"><${CodeBlock} label="command" text=${command} /><//>`;
}

export function PlaygroundTab({ model, apiPath, query }) {
  const renderForm = (schema) =>
    html`<${PredictionForm} model=${model} apiPath=${apiPath} schema=${schema} query=${query} />`;
  return html`<${AsyncContent} result=${useFetch(`${apiPath}/schema`)}>${renderForm}<//>`;
}
