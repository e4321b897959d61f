// The dry-run result, the submit button, and the request as JSON or as a curl command.

import { buildCurlCommand, CodeBlock, formatJson } from "../../components/code-block.js";
import { ErrorAlert, WarningList } from "../../components/feedback.js";
import { SegmentedControl } from "../../components/fields.js";
import { Card, DescriptionList, TruncatedText } from "../../components/layout.js";
import { formatCount, humanizeName } from "../../lib/format.js";
import { html, useState } from "../../lib/preact.js";

const REQUEST_FORMATS = [
  ["json", "JSON"],
  ["curl", "curl"],
];

const describePlan = (plan) => [
  ["Task", humanizeName(plan.task)],
  ["Classes", plan.classes && formatCount(plan.classes.length)],
  ["Positive class", plan.positive_class == null ? null : html`<${TruncatedText} text=${plan.positive_class} />`],
  ["Rows", formatCount(plan.rows)],
  ["Features", formatCount(plan.features.length)],
];

export function JobSummary({ body, plan, error, busy }) {
  const [requestFormat, setRequestFormat] = useState("json");
  const hasTarget = body.target != null;
  const formatControl = html`
    <${SegmentedControl} label="Request format" options=${REQUEST_FORMATS} value=${requestFormat}
      onChange=${setRequestFormat} />`;
  return html`
    <aside class="stack">
      <${Card} title="Job summary">
        ${!hasTarget && html`<p class="muted">Select a target. The job is validated after each edit.</p>`}
        ${plan.data && html`<${DescriptionList} items=${describePlan(plan.data)} />`}
        <${WarningList} warnings=${plan.data?.warnings} />
        <${ErrorAlert} error=${error} />
        <button type="submit" class="primary large" aria-disabled=${!hasTarget}
          aria-busy=${busy}>Start training</button>
      <//>
      <${Card} title="API request" actions=${formatControl}>
        <${CodeBlock} label="request"
          text=${requestFormat === "json" ? formatJson(body) : buildCurlCommand("v1/jobs?wait=600", body)} />
      <//>
    </aside>`;
}
