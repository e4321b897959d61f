import { ErrorAlert } from "../../components/feedback.js";
import { html, useEffect, useId, useRef } from "../../lib/preact.js";

/** Lists the breaking changes of a rejected alias move, and asks whether to force it. */
export function ForceDialog({ error, onForce, onClose }) {
  const dialogRef = useRef();
  const headingId = useId();
  useEffect(() => dialogRef.current.showModal(), []);
  return html`
    <dialog ref=${dialogRef} aria-labelledby=${headingId} onClose=${onClose}>
      <div class="stack">
        <h2 id=${headingId}>Move the alias to an incompatible version?</h2>
        <p class="muted">Callers of this alias may get errors, or predictions with another meaning.</p>
        <${ErrorAlert} error=${error} />
        <div class="row justify-end">
          <button type="button" onClick=${() => dialogRef.current.close()}>Cancel</button>
          <button type="button" class="danger" onClick=${onForce}>Force move</button>
        </div>
      </div>
    </dialog>`;
}
