// The training form. Its state is the job request, which is mirrored in the URL.

import { DatasetPicker } from "../../components/datasets.js";
import { AsyncContent, EmptyState } from "../../components/feedback.js";
import { makeSubmitHandler, SelectField, TextField, toOptions } from "../../components/fields.js";
import { Card, PageHeader } from "../../components/layout.js";
import { findFieldError, parseJsonOrText, withField } from "../../components/schema-field.js";
import { encodePath, postJson } from "../../lib/api.js";
import { useAction, useAsync, useFetch } from "../../lib/async-hooks.js";
import { getDatasetName, removeExtension } from "../../lib/format.js";
import { useSchemas } from "../../lib/openapi.js";
import { html, useEffect, useState } from "../../lib/preact.js";
import { navigate, routes, useQuerySync } from "../../lib/routes.js";
import { AUTO_SPEC, MethodCard } from "./method.js";
import { OptionsCard } from "./options.js";
import { JobSummary } from "./summary.js";

const TASKS = [
  ["classification", "Classification"],
  ["regression", "Regression"],
];

const suggestModelName = (dataset) =>
  removeExtension(getDatasetName(dataset))
    .normalize("NFKD")
    .toLowerCase()
    .match(/[a-z0-9]+/g)
    ?.join("-")
    .slice(0, 40);

function TargetCard({ request, makeSetter, dataset, plan, errorDetails, onDatasetChange }) {
  const columns = toOptions(dataset.data?.columns.map(({ name }) => name) ?? []);
  const defaultClass = request.positive_class == null ? plan?.positive_class : null;
  function selectTarget(name) {
    const excluded = request.exclude?.filter((excludedName) => excludedName !== name);
    makeSetter("exclude")(excluded?.length ? excluded : undefined);
    makeSetter("positive_class")(undefined);
    makeSetter("target")(name);
  }
  return html`
    <${Card} title="Dataset and target">
      <div class="fields half-width">
        <${DatasetPicker} value=${request.dataset_id} current=${dataset.data} error=${dataset.error?.message}
          onChange=${onDatasetChange} />
        <${SelectField} label="Target" emptyLabel="Choose a column" options=${columns} value=${request.target}
          error=${findFieldError(errorDetails, "target")} onChange=${selectTarget} />
        <${SelectField} label="Task" options=${TASKS} value=${request.task}
          error=${findFieldError(errorDetails, "task")}
          emptyLabel=${plan && !request.task ? `Inferred (${plan.task})` : "Inferred from the target"}
          onChange=${makeSetter("task")} />
        <${TextField} label="Model name" hint="Reusing a name creates a new version." value=${request.name}
          error=${findFieldError(errorDetails, "name")} onChange=${makeSetter("name")} />
        ${(plan?.classes?.length === 2 || request.positive_class != null) && html`
          <${SelectField} label="Positive class" options=${toOptions(plan?.classes ?? [])}
            value=${request.positive_class} emptyLabel=${defaultClass == null ? "Default" : `Default (${defaultClass})`}
            hint="Precision, recall, thresholds and explanations refer to it."
            error=${findFieldError(errorDetails, "positive_class")} onChange=${makeSetter("positive_class")} />`}
      </div>
    <//>`;
}

function TrainingForm({ draft, getSchema }) {
  const [request, setRequest] = useState({ ...draft, spec: draft.spec ?? AUTO_SPEC });
  const makeSetter = (name) => (value) => setRequest((previous) => withField(previous, name, value));
  const formRoute = routes.train(request);
  useQuerySync({ request: JSON.stringify(request) });

  const dataset = useFetch(request.dataset_id ? encodePath`v1/datasets/${request.dataset_id}` : null);
  useEffect(() => {
    const isPrefilled = draft.target != null && dataset.data?.id === draft.dataset_id;
    if (dataset.data && !isPrefilled)
      setRequest((previous) =>
        previous.name ? previous : withField(previous, "name", suggestModelName(dataset.data)),
      );
  }, [dataset.data]);

  const { dataset_id, target, name, task, spec, ...otherFields } = request;
  const body = { dataset_id, target, task, name, ...otherFields, spec };
  const validateJob = (signal) => postJson("v1/jobs?dry_run=true", body, { signal });
  const plan = useAsync(dataset_id && target != null ? formRoute : null, validateJob, {
    keepPrevious: true,
    debounceMs: 350,
  });
  const submitAction = useAction(async () => {
    history.replaceState(null, "", formRoute); // so that the Back button restores this form
    navigate(routes.job((await postJson("v1/jobs", body)).id));
  });
  useEffect(submitAction.clear, [formRoute]); // an edit invalidates the previous error
  useEffect(() => {
    if (submitAction.error) document.querySelector("[aria-invalid=true]")?.focus();
  }, [submitAction.error]);

  const error = submitAction.error ?? plan.error;
  const cardProps = { request, makeSetter, getSchema, plan: plan.data, errorDetails: error?.errorDetails };
  return html`
    <form class="with-aside" onSubmit=${makeSubmitHandler(() => target != null && submitAction.run())}>
      <div class="stack">
        <${TargetCard} ...${cardProps} dataset=${dataset}
          onDatasetChange=${(id) => setRequest({ dataset_id: id, spec })} />
        <${MethodCard} ...${cardProps} />
        <${OptionsCard} ...${cardProps} columns=${dataset.data?.columns ?? []} />
      </div>
      <${JobSummary} body=${body} plan=${plan} error=${error} busy=${submitAction.busy} />
    </form>`;
}

const NoDatasets = () => html`
  <${Card}>
    <${EmptyState} title="No datasets yet" description="Upload a file, or start from a sample.">
      <a class="button primary" href=${routes.home()}>Add a dataset</a>
    <//>
  <//>`;

export function TrainView({ query }) {
  const parsedRequest = parseJsonOrText(query.get("request") ?? "{}");
  const draft = typeof parsedRequest === "object" ? { ...parsedRequest } : {};
  const schemas = useSchemas();
  const latestDatasets = useFetch("v1/datasets?limit=1");
  function renderContent({ items }) {
    const dataset_id = draft.dataset_id ?? items[0]?.id;
    if (!dataset_id) return html`<${NoDatasets} />`;
    const renderForm = (getSchema) =>
      html`<${TrainingForm} draft=${{ ...draft, dataset_id }} getSchema=${getSchema} />`;
    return html`<${AsyncContent} result=${schemas}>${renderForm}<//>`;
  }
  return html`
    <${PageHeader} title="Train" description="Select the target column. All other fields have defaults." />
    <${AsyncContent} result=${latestDatasets}>${renderContent}<//>`;
}
