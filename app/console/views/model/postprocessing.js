// Creates a classifier version with another decision threshold or with calibrated probabilities.

import { ErrorAlert } from "../../components/feedback.js";
import { makeSubmitHandler, parseNumberOrText, TextInput } from "../../components/fields.js";
import { Card } from "../../components/layout.js";
import { postJson } from "../../lib/api.js";
import { useAction } from "../../lib/async-hooks.js";
import { html, useState } from "../../lib/preact.js";
import { navigate, routes } from "../../lib/routes.js";

export function PostprocessingCard({ model, apiPath }) {
  const [threshold, setThreshold] = useState();
  const createAction = useAction(async (endpoint, body) =>
    navigate(routes.model((await postJson(`${apiPath}/${endpoint}`, body)).id)),
  );
  return html`
    <${Card} title="Post-processing" description="Each action creates a new version without retraining.">
      <div class="stack" aria-busy=${createAction.busy}>
        ${model.classes.length === 2 && html`
          <form class="stack tight" onSubmit=${makeSubmitHandler(() => createAction.run("threshold", { threshold }))}>
            <p>Predict <strong>${String(model.positive_class)}</strong> at or above this probability:</p>
            <div class="row">
              <${TextInput} aria-label="Threshold" size="6" required placeholder=${String(model.threshold ?? 0.5)}
                parse=${parseNumberOrText} value=${threshold} onChange=${setThreshold} />
              <button type="submit">Set threshold</button>
              <button type="button" onClick=${() => createAction.run("threshold", { maximize: "f1" })}>
                Maximize F1
              </button>
            </div>
          </form>`}
        <div class="row">
          <button type="button" onClick=${() => createAction.run("calibrate", {})}>Calibrate probabilities</button>
        </div>
      </div>
      <${ErrorAlert} error=${createAction.error} />
    <//>`;
}
