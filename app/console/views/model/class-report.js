// A classifier's confusion matrix, curves and per-class metrics.

import { Heatmap } from "../../charts/heatmap.js";
import { LineChart } from "../../charts/lines.js";
import { AsyncContent } from "../../components/feedback.js";
import { Select, toOptions } from "../../components/fields.js";
import { Card, TruncatedText } from "../../components/layout.js";
import { Table, usePagination } from "../../components/table.js";
import { withQuery } from "../../lib/api.js";
import { useFetch } from "../../lib/async-hooks.js";
import { formatCount, formatFixed, formatNumber, formatPercent, pluralize } from "../../lib/format.js";
import { getMetric } from "../../lib/metrics.js";
import { html, useState } from "../../lib/preact.js";

const MAX_MATRIX_CLASSES = 60;
const MAX_HALF_WIDTH_CLASSES = 6;
const DIAGONAL = { xs: [0, 1], ys: [0, 1], isReference: true };
const makeFractionAxis = (name) => ({
  name,
  domain: [0, 1],
  format: (value) => formatPercent(value, 0),
  formatTooltip: formatPercent,
});
const sumValues = (values) => values.reduce((a, b) => a + b, 0);

function ConfusionMatrix({ classes, confusion_matrix: matrix }) {
  const totals = matrix.map(sumValues);
  const frequentClasses = [...classes.keys()].sort((a, b) => totals[b] - totals[a]).slice(0, MAX_MATRIX_CLASSES);
  const classIndices = frequentClasses.sort((a, b) => a - b);
  function getCell(row, column) {
    const actual = classIndices[row];
    const predicted = classIndices[column];
    const rowCount = matrix[actual][predicted];
    const fraction = rowCount / (totals[actual] || 1);
    const text = Number.isInteger(rowCount) ? formatCount(rowCount) : formatNumber(rowCount);
    const description = `${classes[actual]} predicted as ${classes[predicted]}: ${text} (${formatPercent(fraction)})`;
    return { text, intensity: Math.sqrt(fraction), description, className: row === column ? "series-0" : "series-1" };
  }
  const truncationNote =
    classIndices.length < classes.length ? ` The ${classIndices.length} most common classes are shown.` : "";
  return html`
    <${Card} title="Confusion matrix"
      description="Rows are actual classes, and columns are predicted classes.${truncationNote}">
      <${Heatmap} label="Confusion matrix" names=${classIndices.map((index) => classes[index])} getCell=${getCell} />
    <//>`;
}

function CurveCards({
  curves: { label, roc, precision_recall: precisionRecall, calibration },
  classMetrics,
  classSelect,
}) {
  const name = String(label);
  const makeThresholdNote = (curve) => (index) =>
    curve.thresholds[index] !== null && `Threshold: ${formatNumber(curve.thresholds[index])}`;
  const rocLine = { name, xs: roc.false_positive_rate, ys: roc.true_positive_rate, getNote: makeThresholdNote(roc) };
  const precisionRecallLine = {
    name,
    xs: precisionRecall.recall,
    ys: precisionRecall.precision,
    getNote: makeThresholdNote(precisionRecall),
  };
  const getNote = (index) => pluralize(calibration.rows[index], "row");
  const calibrationLine = { name, xs: calibration.predicted, ys: calibration.observed, getNote };
  return html`
    <${Card} title="ROC curve" description="The ROC AUC for ${name} is ${formatFixed(classMetrics.roc_auc)}."
      actions=${classSelect}>
      <${LineChart} label="ROC curve" series=${[{ ...DIAGONAL, name: "Chance" }, rocLine]}
        x=${makeFractionAxis("False positive rate")} y=${makeFractionAxis("True positive rate")} />
    <//>
    <${Card} title="Precision-recall curve"
      description="The average precision for ${name} is ${formatFixed(classMetrics.average_precision)}.">
      <${LineChart} label="Precision-recall curve" series=${[precisionRecallLine]} x=${makeFractionAxis("Recall")}
        y=${makeFractionAxis("Precision")} />
    <//>
    <${Card} title="Calibration"
      description="The expected calibration error for ${name} is ${formatFixed(calibration.error)}.">
      <${LineChart} label="Calibration curve" series=${[{ ...DIAGONAL, name: "Perfect" }, calibrationLine]}
        x=${makeFractionAxis("Predicted probability")} y=${makeFractionAxis("Observed frequency")} />
    <//>`;
}

/** The report includes the curves of the most frequent classes. Those of any other class are fetched on demand. */
function ClassCurves({ report, apiPath }) {
  const [label, setLabel] = useState(report.curves[0].label);
  const findCurves = ({ curves }) => curves.find((entry) => entry.label === label);
  const fetchedReport = useFetch(findCurves(report) ? null : withQuery(`${apiPath}/evaluation`, { label }));
  const scoredLabels = report.per_class.filter(({ roc_auc }) => roc_auc !== null).map((entry) => entry.label);
  const classSelect = html`
    <${Select} aria-label="Class" options=${toOptions(scoredLabels)} value=${label} onChange=${setLabel} />`;
  const classMetrics = report.per_class.find((entry) => entry.label === label);
  const renderCurves = (classReport) =>
    html`<${CurveCards} curves=${findCurves(classReport)} classMetrics=${classMetrics} classSelect=${classSelect} />`;
  return html`<${AsyncContent} result=${findCurves(report) ? { data: report } : fetchedReport}>${renderCurves}<//>`;
}

const PER_CLASS_COLUMNS = [
  { name: "Class", renderCell: ({ label }) => html`<${TruncatedText} text=${label} />` },
  { name: "Rows", numeric: true, renderCell: ({ rows }) => formatCount(rows) },
  ...["precision", "recall", "f1", "roc_auc"].map(getMetric).map(({ key, name, format, description }, index) => ({
    name,
    description,
    numeric: true,
    hideOnMobile: index > 1,
    renderCell: (classMetrics) => format(classMetrics[key]),
  })),
];

export function ClassReport({ report, apiPath }) {
  const [pageItems, pager] = usePagination(report.per_class, "classes", 20);
  const confusionMatrix = html`<${ConfusionMatrix} ...${report} />`;
  const isLarge = report.classes.length > MAX_HALF_WIDTH_CLASSES;
  return html`
    ${isLarge && confusionMatrix}
    <div class="two-column">
      ${!isLarge && confusionMatrix}
      ${report.curves.length > 0 && html`<${ClassCurves} report=${report} apiPath=${apiPath} />`}
    </div>
    <${Card} flush title="Per-class metrics">
      <${Table} label="Per-class metrics" columns=${PER_CLASS_COLUMNS} rows=${pageItems} />${pager}
    <//>`;
}
