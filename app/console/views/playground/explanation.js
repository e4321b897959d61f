// Per-feature contributions to one prediction, relative to the base value.

import { BarChart } from "../../charts/bars.js";
import { ErrorAlert, LoadingSkeleton } from "../../components/feedback.js";
import { Select, toOptions } from "../../components/fields.js";
import { Badge, Card } from "../../components/layout.js";
import {
  formatFixed,
  formatNumber,
  formatPercent,
  formatSigned,
  makeFixedFormatter,
  pluralize,
} from "../../lib/format.js";
import { html } from "../../lib/preact.js";

const MAX_VISIBLE_FEATURES = 7;
const FORMATS_BY_SCALE = { value: formatNumber, probability: formatPercent, "log-odds": formatFixed };

function Contributions({ explanation, row, isStale, classSelect }) {
  const { base, output, contributions, scale, exact, class: label } = explanation;
  const format = FORMATS_BY_SCALE[scale];
  const entries = Object.entries(contributions).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const omittedEntries = entries.length > MAX_VISIBLE_FEATURES + 1 ? entries.splice(MAX_VISIBLE_FEATURES) : [];
  const bars = entries.map(([name, value]) => ({ name, value, detail: formatNumber(row[name] ?? "missing") }));
  if (omittedEntries.length) {
    bars.push({
      name: pluralize(omittedEntries.length, "other feature"),
      value: omittedEntries.reduce((sum, [, value]) => sum + value, 0),
    });
  }
  const maxMagnitude = Math.max(...bars.map(({ value }) => Math.abs(value))) || 1;
  const formatContribution = scale === "value" ? makeFixedFormatter(maxMagnitude) : format;
  const outputName = scale === "value" ? "the prediction" : `the ${scale} of ${label}`;
  return html`
    <${Card} title="Explanation"
      description="Contributions to ${outputName}, from the base value ${format(base)} to ${format(output)}."
      actions=${html`${classSelect}<${Badge}>${exact ? "exact" : "approximate"}<//>`}>
      <div aria-busy=${isStale}>
        <${BarChart} label="Contributions" bars=${bars} format=${(value) => formatSigned(value, formatContribution)}
          domain=${[-maxMagnitude, maxMagnitude]} />
      </div>
    <//>`;
}

export function ExplanationCard({ result: { data, error, loading }, classes, explainClass, onExplainClassChange }) {
  const classSelect =
    classes &&
    html`
    <${Select} aria-label="Class to explain" options=${toOptions(classes)} value=${explainClass}
      onChange=${onExplainClassChange} emptyLabel=${classes.length === 2 ? "Positive class" : "Predicted class"} />`;
  if (data) {
    return html`
      <${Contributions} explanation=${data.explanations[0]} row=${data.row} isStale=${loading}
        classSelect=${classSelect} />`;
  }
  return html`<${Card} title="Explanation"><${loading ? LoadingSkeleton : ErrorAlert} error=${error} /><//>`;
}
