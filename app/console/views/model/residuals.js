// Residual plots and the largest errors of a regression model.

import { Histogram } from "../../charts/histogram.js";
import { PredictionScatter } from "../../charts/scatter.js";
import { Card } from "../../components/layout.js";
import { Table } from "../../components/table.js";
import { formatCount, formatNumber, formatSigned, formatSignificant } from "../../lib/format.js";
import { html } from "../../lib/preact.js";

export function ResidualReport({ mean, histogram, points, worst }) {
  const columns = [
    { name: "Row", renderCell: (row) => formatCount(row + 1) },
    { name: "Actual", numeric: true, renderCell: (_, index) => formatNumber(worst.actual[index]) },
    { name: "Predicted", numeric: true, renderCell: (_, index) => formatSignificant(worst.predicted[index]) },
    {
      name: "Residual",
      numeric: true,
      renderCell: (_, index) => formatSigned(worst.actual[index] - worst.predicted[index], formatSignificant),
    },
  ];
  return html`
    <div class="two-column">
      <${Card} title="Actual against predicted"
        description="${formatCount(points.rows.length)} rows. Exact predictions lie on the diagonal.">
        <${PredictionScatter} ...${points} />
      <//>
      <${Card} title="Residuals" description="The mean residual is ${formatNumber(mean)}.">
        <${Histogram} label="Residuals" name="Actual − predicted" ...${histogram} />
      <//>
    </div>
    <${Card} flush title="Largest errors" description="Large residuals often indicate errors in the data.">
      <${Table} label="Largest errors" columns=${columns} rows=${worst.rows.slice(0, 10)} />
    <//>`;
}
