// The out-of-bag curve, and the learning curves of the model and its members.

import { LineChart } from "../../charts/lines.js";
import { Select } from "../../components/fields.js";
import { Card } from "../../components/layout.js";
import { getMetric } from "../../lib/metrics.js";
import { html, useState } from "../../lib/preact.js";

// The keys of `details` that may hold a curve, with their labels.
const CURVE_LABELS = {
  training_curve: "Training",
  validation_curve: "Validation",
  training_loss: "Training",
  validation_loss: "Validation",
  estimator_errors: "Weighted error per estimator",
};

const toSeries = (name, points) => ({
  name,
  xs: points.map((point, index) => point?.round ?? index + 1),
  ys: points.map((point) => point?.loss ?? point),
});

/** Returns `{name, series}` for the model and each nested member that has learning curves. */
function collectCurves(details, memberPath = []) {
  if (!details) return [];
  const series = Object.entries(CURVE_LABELS)
    .filter(([key]) => details[key]?.length)
    .map(([key, name]) => toSeries(name, details[key]));
  const children = Object.entries({ ...details.members, final_estimator: details.final_estimator });
  const rootCurves = series.length ? [{ name: memberPath.join(" › "), series }] : [];
  return [
    ...rootCurves,
    ...children.flatMap(([name, childDetails]) => collectCurves(childDetails, [...memberPath, name])),
  ];
}

/** The Brier score or R² as members are added. Accuracy, which a rare class hardly affects, is the fallback. */
export function EnsembleSizeCurve({ label, task, points }) {
  const usesLoss = task === "classification" && points.every((point) => point.loss != null);
  const metric = getMetric(usesLoss ? "brier" : task === "classification" ? "accuracy" : "r2");
  const name = usesLoss ? `${metric.name} (lower is better)` : metric.name;
  const format = metric.format;
  const ys = points.map((point) => (usesLoss ? point.loss : point.score));
  const series = [{ name, xs: points.map((point) => point.n_estimators), ys }];
  return html`
    <${LineChart} label=${label} series=${series} x=${{ name: "Estimators", integerTicks: true }}
      y=${{ name, format }} />`;
}

export function LearningCurves({ model, details, oob_curve }) {
  const [selectedIndex, setSelectedIndex] = useState(0);
  const curves = collectCurves(details);
  const curve = curves[selectedIndex];
  const memberSelect =
    curves.length > 1 &&
    html`
    <${Select} aria-label="Member" options=${curves.map(({ name }, index) => [index, name])} value=${selectedIndex}
      onChange=${setSelectedIndex} />`;
  return html`
    ${oob_curve && html`
      <${Card} title="Out-of-bag score" description="More estimators do not help once the curve plateaus.">
        <${EnsembleSizeCurve} label="Out-of-bag score" task=${model.task} points=${oob_curve} />
      <//>`}
    ${curve && html`
      <${Card} title="Learning curve" actions=${memberSelect}
        description="The loss after each round${curve.name && ` of ${curve.name}`}. Lower is better.">
        <${LineChart} label="Learning curve" series=${curve.series} x=${{ name: "Round", integerTicks: true }}
          y=${{ name: "Loss" }} />
      <//>`}`;
}
