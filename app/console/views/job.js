// The live status of one job. Redirects to the model when training succeeds.

import { DatasetLink } from "../components/datasets.js";
import { AsyncPage, ErrorAlert, WarningList } from "../components/feedback.js";
import { Card, DescriptionList, PageHeader, TruncatedText } from "../components/layout.js";
import { SpecTree } from "../components/spec-tree.js";
import { encodePath, postJson } from "../lib/api.js";
import { useAction, useFetch } from "../lib/async-hooks.js";
import { formatKind, formatPercent, humanizeName } from "../lib/format.js";
import { html, useEffect } from "../lib/preact.js";
import { replaceRoute, routes } from "../lib/routes.js";
import { formatJobDuration, isUnfinished, JobStatus } from "./jobs.js";
import { getRetrainRoute } from "./train/retrain.js";

const PARENT_LINK = { name: "Jobs", href: routes.jobs() };

function QueueReason() {
  const workers = useFetch("v1/workers", { getRefreshMs: () => 2000 }).data?.items.filter(
    ({ state }) => state !== "lost",
  );
  const isStarting = workers?.length > 0 && workers.every(({ state }) => state === "starting");
  const reason = isStarting ? "The worker is starting. The first start compiles its kernels." : "Waiting for a worker.";
  return html`<p class="muted">${reason}</p>`;
}

function JobProgress({ job }) {
  const cancelAction = useAction(() => postJson(encodePath`v1/jobs/${job.id}/cancel`));
  const isQueued = job.status === "queued";
  return html`
    <div class="row">
      <span class="stat-value grow">${isQueued ? "Queued" : formatPercent(job.progress, 0)}</span>
      <button type="button" aria-busy=${cancelAction.busy} onClick=${cancelAction.run}>Cancel job</button>
    </div>
    <progress class="large" aria-label="Progress" value=${job.progress} />
    ${isQueued
      ? html`<${QueueReason} />`
      : html`<p class="muted">You can leave this page. The job continues on the server.</p>`}
    <${ErrorAlert} error=${cancelAction.error} />`;
}

function JobOutcome({ job }) {
  if (job.status === "failed") return html`<${ErrorAlert} error=${{ message: job.error, errorDetails: job.errors }} />`;
  if (job.status === "cancelled") return html`<p>The job was cancelled before it produced a model.</p>`;
  return html`<p>${job.model_id ? "The model is ready." : "The job's model has been deleted."}</p>`;
}

function JobDetails({ job }) {
  useEffect(() => {
    if (job.model_id) replaceRoute(routes.model(job.model_id));
  }, [job.model_id]);
  const items = [
    ["Target", html`<${TruncatedText} text=${job.target} />`],
    ["Task", humanizeName(job.task)],
    ["Positive class", job.positive_class == null ? null : html`<${TruncatedText} text=${job.positive_class} />`],
    ["Dataset", html`<${DatasetLink} id=${job.dataset_id} />`],
    ["Duration", formatJobDuration(job)],
    ["Attempt", job.attempt > 1 ? job.attempt : null],
  ];
  return html`
    <${PageHeader} title="Training ${job.name ?? formatKind(job.spec.kind).toLowerCase()}"
      parent=${PARENT_LINK} badges=${html`<span role="status"><${JobStatus} job=${job} /></span>`}>
      ${!isUnfinished(job) && html`<a class="button primary" href=${getRetrainRoute(job)}>Edit and train again</a>`}
    <//>
    <${Card}>
      <${isUnfinished(job) ? JobProgress : JobOutcome} job=${job} />
      <${DescriptionList} items=${items} />
    <//>
    <${WarningList} warnings=${job.warnings} />
    <${Card} title="Method"><${SpecTree} spec=${job.spec} /><//>`;
}

export function JobView({ id }) {
  // Polls, because EventSource cannot send the Authorization header.
  const result = useFetch(encodePath`v1/jobs/${id}`, { getRefreshMs: (job) => isUnfinished(job) && 400 });
  return html`<${AsyncPage} result=${result} parent=${PARENT_LINK}>${(job) => html`<${JobDetails} job=${job} />`}<//>`;
}
