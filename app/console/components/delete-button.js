import { deleteResource } from "../lib/api.js";
import { useAction } from "../lib/async-hooks.js";
import { html, useId, useRef } from "../lib/preact.js";
import { ErrorAlert } from "./feedback.js";
import { Icon } from "./icon.js";

/** A button that deletes the resource at `apiPath` after a confirmation dialog. */
export function DeleteButton({ name, description, apiPath, onDeleted }) {
  const dialogRef = useRef();
  const headingId = useId();
  const deleteAction = useAction(async () => {
    await deleteResource(apiPath);
    onDeleted();
  });
  return html`
    <button type="button" class="ghost" aria-label="Delete ${name}" title="Delete"
      onClick=${() => dialogRef.current.showModal()}>
      <${Icon} name="remove" />
    </button>
    <dialog ref=${dialogRef} aria-labelledby=${headingId} onClose=${deleteAction.clear}>
      <div class="stack">
        <h2 id=${headingId}>Delete ${name}?</h2>
        <p class="muted">${description} This cannot be undone.</p>
        <${ErrorAlert} error=${deleteAction.error} />
        <div class="row justify-end">
          <button type="button" onClick=${() => dialogRef.current.close()}>Cancel</button>
          <button type="button" class="danger" aria-busy=${deleteAction.busy}
            onClick=${deleteAction.run}>Delete permanently</button>
        </div>
      </div>
    </dialog>`;
}
