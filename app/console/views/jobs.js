import { EmptyState } from "../components/feedback.js";
import { Badge, Card, PageHeader, TruncatedText } from "../components/layout.js";
import { PaginatedList, Table } from "../components/table.js";
import {
  EMPTY_VALUE,
  formatDuration,
  formatKind,
  formatPercent,
  formatRelativeTime,
  humanizeName,
} from "../lib/format.js";
import { html } from "../lib/preact.js";
import { routes } from "../lib/routes.js";

const STATUS_VARIANTS = { succeeded: "success", running: "success", failed: "danger" };

export const isUnfinished = ({ status }) => status === "queued" || status === "running";
export const JobStatus = ({ job }) =>
  html`<${Badge} variant=${STATUS_VARIANTS[job.status]}>${humanizeName(job.status)}<//>`;

export function formatJobDuration({ started_at, finished_at }) {
  if (!started_at) return null;
  return formatDuration(Math.max(0, (finished_at ? new Date(finished_at) : Date.now()) - new Date(started_at)) / 1000);
}

const JobProgress = ({ job }) => html`
  <div class="row nowrap">
    <progress aria-label="Progress" value=${job.progress} />${formatPercent(job.progress, 0)}
  </div>`;

/** Shows a progress bar for a running job, and otherwise a status badge. */
export const JobState = ({ job }) => html`<${job.status === "running" ? JobProgress : JobStatus} job=${job} />`;

const COLUMNS = [
  {
    name: "Job",
    renderCell: (job) => html`<a href=${routes.job(job.id)}><${TruncatedText} text=${job.name ?? job.id} /></a>`,
  },
  { name: "Method", hideOnMobile: true, renderCell: (job) => formatKind(job.spec.kind) },
  { name: "Target", hideOnMobile: true, renderCell: (job) => html`<${TruncatedText} text=${job.target} />` },
  { name: "Status", renderCell: (job) => html`<${JobState} job=${job} />` },
  { name: "Duration", numeric: true, hideOnMobile: true, renderCell: (job) => formatJobDuration(job) ?? EMPTY_VALUE },
  { name: "Submitted", numeric: true, hideOnMobile: true, renderCell: (job) => formatRelativeTime(job.created_at) },
];

export const JobTable = ({ jobs }) => html`<${Table} label="Jobs" columns=${COLUMNS} rows=${jobs} />`;

export const JobsView = () => html`
  <${PageHeader} title="Jobs" description="All training jobs, newest first." />
  <${Card} flush>
    <${PaginatedList} apiPath="v1/jobs" itemsLabel="jobs"
      getRefreshMs=${({ items }) => (items.some(isUnfinished) ? 1000 : 10_000)} empty=${html`
        <${EmptyState} title="No jobs yet" description="Training a model creates a job.">
          <a class="button primary" href=${routes.train()}>Train a model</a>
        <//>`}>
      ${(jobs) => html`<${JobTable} jobs=${jobs} />`}
    <//>
  <//>`;
