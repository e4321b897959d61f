// Components for selecting and linking datasets.

import { useFetch } from "../lib/async-hooks.js";
import { getDatasetName, pluralize } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { routes } from "../lib/routes.js";
import { SelectField } from "./fields.js";
import { TruncatedText } from "./layout.js";

const useRecentDatasets = () => useFetch("v1/datasets?limit=200").data?.items ?? [];

const describeDataset = (dataset) =>
  `${getDatasetName(dataset)} (${pluralize(dataset.rows, "row")}${dataset.parent_id ? ", re-parsed" : ""})`;

/** A select of the most recent datasets, plus `current` if it is older. */
export function DatasetPicker({ current, ...fieldProps }) {
  const recentDatasets = useRecentDatasets();
  const datasets =
    !current || recentDatasets.some(({ id }) => id === current.id) ? recentDatasets : [current, ...recentDatasets];
  const options = datasets.map((dataset) => [dataset.id, describeDataset(dataset)]);
  return html`<${SelectField} label="Dataset" options=${options} ...${fieldProps} />`;
}

/** Returns the dataset's name, or its id if it is not among the most recent. */
export const useDatasetName = (id) =>
  getDatasetName(useRecentDatasets().find((dataset) => dataset.id === id) ?? { id });

export const DatasetLink = ({ id }) =>
  html`<a href=${routes.dataset(id)}><${TruncatedText} text=${useDatasetName(id)} /></a>`;
