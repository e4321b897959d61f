import { AsyncContent } from "../components/feedback.js";
import { Card, PageHeader } from "../components/layout.js";
import { getJson } from "../lib/api.js";
import { useAsync } from "../lib/async-hooks.js";
import { html } from "../lib/preact.js";
import { routes } from "../lib/routes.js";
import { DatasetDropZone } from "./datasets/datasets.js";
import { JobTable } from "./jobs.js";
import { ModelTable } from "./models.js";

const SAMPLE_SPEC = {
  kind: "voting",
  estimators: [{ kind: "random_forest" }, { kind: "linear" }, { kind: "gradient_boosting" }],
};
const SAMPLES = [
  ["iris", "species", "Iris flowers", "Classification: 3 species, 4 features, 150 rows."],
  ["diabetes", "progression", "Diabetes progression", "Regression: 10 features, 442 rows."],
];

const SampleDatasets = () => html`
  <${Card} title="Sample datasets" description="Each opens a prefilled job that trains in a few seconds.">
    <div class="tiles">
      ${SAMPLES.map(([id, target, name, description]) => html`
        <a class="tile" href=${routes.train({ dataset_id: id, target, name: id, spec: SAMPLE_SPEC })}>
          <strong>${name}</strong><span class="muted">${description}</span>
        </a>`)}
    </div>
  <//>`;

async function fetchRecentActivity(signal) {
  const fetchItems = async (apiPath) => (await getJson(apiPath, { signal })).items;
  // Fetch jobs before models, so that a job that finishes in between appears among the models.
  const queued = await fetchItems("v1/jobs?status=queued&limit=5");
  const running = await fetchItems("v1/jobs?status=running&limit=5");
  const jobs = [...running, ...queued.filter(({ id }) => !running.some((job) => job.id === id))];
  return { jobs, models: await fetchItems("v1/models?limit=8") };
}

export function HomeView() {
  const result = useAsync("recent", fetchRecentActivity, { getRefreshMs: ({ jobs }) => (jobs.length ? 1000 : 10_000) });
  const renderActivity = ({ jobs, models }) => html`
    ${jobs.length > 0 && html`<${Card} flush title="Running jobs"><${JobTable} jobs=${jobs} /><//>`}
    ${models.length
      ? html`
        <${Card} flush title="Recent models" actions=${html`<a href=${routes.models()}>All models</a>`}>
          <${ModelTable} models=${models} />
        <//>`
      : html`<${SampleDatasets} />`}`;
  return html`
    <${PageHeader} title="Home" description="Upload a table, train an ensemble, evaluate it and serve predictions." />
    <${DatasetDropZone} />
    <${AsyncContent} result=${result}>${renderActivity}<//>`;
}
