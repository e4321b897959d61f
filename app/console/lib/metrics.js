// Display name, number format, direction and description of each metric.
import { formatCount, formatFixed, formatPercent, formatSignificant, humanizeName } from "./format.js";

const METRICS = {
  accuracy: { name: "Accuracy", format: formatPercent, description: "Fraction of rows classified correctly" },
  balanced_accuracy: {
    name: "Balanced accuracy",
    format: formatPercent,
    description: "Mean recall over the classes",
  },
  roc_auc: { name: "ROC AUC", format: formatFixed, description: "Area under the ROC curve; 0.5 is chance level" },
  average_precision: {
    name: "Average precision",
    format: formatFixed,
    description: "Area under the precision-recall curve",
  },
  precision: { name: "Precision", format: formatPercent, description: "True positives / predicted positives" },
  recall: { name: "Recall", format: formatPercent, description: "True positives / actual positives" },
  f1: { name: "F1", format: formatFixed, description: "Harmonic mean of precision and recall" },
  log_loss: { name: "Log loss", format: formatFixed, lowerIsBetter: true, description: "Mean negative log-likelihood" },
  brier: {
    name: "Brier score",
    format: formatFixed,
    lowerIsBetter: true,
    description: "Mean squared error of the probabilities",
  },
  r2: { name: "R²", format: formatFixed, description: "Fraction of the target's variance explained" },
  rmse: { name: "RMSE", format: formatSignificant, lowerIsBetter: true, description: "Root mean squared error" },
  mse: { name: "MSE", format: formatSignificant, lowerIsBetter: true, description: "Mean squared error" },
  mae: { name: "MAE", format: formatSignificant, lowerIsBetter: true, description: "Mean absolute error" },
  mape: { name: "MAPE", format: formatPercent, lowerIsBetter: true, description: "Mean absolute percentage error" },
  max_error: {
    name: "Max error",
    format: formatSignificant,
    lowerIsBetter: true,
    description: "Largest absolute residual",
  },
};

export const getMetric = (key) => ({
  key,
  ...(METRICS[key] ?? { name: humanizeName(key), format: formatSignificant }),
});
export const getDefinedMetrics = (metrics) =>
  Object.keys(METRICS)
    .filter((key) => metrics[key] != null)
    .map(getMetric);

const POSITIVE_CLASS_METRICS = ["precision", "recall", "f1", "average_precision"];

/** Returns the metric's display name, with the positive class if the metric depends on it. */
export const formatMetricName = ({ key, name }, positiveClass) =>
  positiveClass != null && POSITIVE_CLASS_METRICS.includes(key) ? `${name} (${positiveClass})` : name;

/** Returns the metrics of the task, including those that are null because they are undefined for the scored rows. */
export const getReportedMetrics = (metrics) =>
  Object.keys(METRICS)
    .filter((key) => Object.hasOwn(metrics, key))
    .map(getMetric);

/** Returns the metrics that summaries show. A model's primary metric is `metrics.headline.metric`. */
export const getSummaryMetrics = (task) =>
  (task === "classification" ? ["roc_auc", "log_loss", "accuracy"] : ["r2", "rmse", "mae"]).map(getMetric);

/** Describes the evaluation method, and the group and time columns of its splits. */
export function describeEvaluation(metrics) {
  const sentences = [
    describeMethod(metrics),
    metrics.group != null && `Rows with the same ${metrics.group} were never divided between training and test sets.`,
    metrics.time != null && `Splits were ordered by ${metrics.time}: test rows are later than training rows.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

function describeMethod({ method, rows, folds }) {
  const rowCount = `${formatCount(rows)} rows`;
  if (method === "oob") return `Out-of-bag estimate on ${rowCount}, each predicted by the members not trained on it.`;
  if (method === "cv") return `${folds}-fold cross-validation on ${rowCount}, scored on out-of-fold predictions.`;
  return `Evaluated on a holdout set of ${rowCount}.`;
}

export const formatEvaluationMethod = (method) =>
  ({ oob: "Out-of-bag", cv: "Cross-validation" })[method] ?? humanizeName(method);
