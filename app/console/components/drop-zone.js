import { uploadFile } from "../lib/api.js";
import { useAction } from "../lib/async-hooks.js";
import { formatBytes, formatPercent } from "../lib/format.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../lib/preact.js";
import { ErrorAlert } from "./feedback.js";
import { Icon } from "./icon.js";
import { TruncatedText } from "./layout.js";

/** Calls `onFile` for a file dropped anywhere on the page. Returns whether a file is being dragged over it. */
function useFileDrop(onFile) {
  const [isDragOver, setIsDragOver] = useState(false);
  useLayoutEffect(() => {
    function handleDragEvent(event) {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setIsDragOver(event.type === "dragover");
      if (event.type === "drop" && event.dataTransfer.files.length) onFile(event.dataTransfer.files[0]);
    }
    const controller = new AbortController();
    for (const type of ["dragover", "dragleave", "drop"])
      addEventListener(type, handleDragEvent, { signal: controller.signal });
    return () => controller.abort();
  }, [onFile]);
  return isDragOver;
}

/**
 * Calls `onFile(file, sendFile)` for a selected or dropped file. `sendFile(apiPath)` uploads it and resolves to
 * the response. `renderFooter(error, retry)` renders content below the drop zone.
 */
export function FileDropZone({ title, description, busyLabel, onFile, renderFooter }) {
  const [progress, setProgress] = useState({});
  const controllerRef = useRef();
  const uploadAction = useAction(async (file) => {
    controllerRef.current = new AbortController();
    const onProgress = (fraction) => setProgress({ file, fraction });
    onProgress(0);
    await onFile(file, (apiPath) => uploadFile(apiPath, file, { onProgress, signal: controllerRef.current.signal }));
  });
  const isDragOver = useFileDrop(uploadAction.run);
  useEffect(() => () => controllerRef.current?.abort(), []);

  function handleFileChange({ target }) {
    if (target.files.length) uploadAction.run(target.files[0]);
    target.value = ""; // allows selecting the same file again after it is fixed
  }
  if (uploadAction.busy) {
    const isUploaded = progress.fraction >= 1;
    const statusText = isUploaded
      ? busyLabel
      : `Uploading: ${formatPercent(progress.fraction, 0)} of ${formatBytes(progress.file.size)}`;
    return html`
      <div class="drop-zone busy">
        <strong><${TruncatedText} text=${progress.file.name} /></strong>
        <progress key=${isUploaded} aria-label=${statusText} ...${isUploaded ? {} : { value: progress.fraction }} />
        <span class="muted">${statusText}</span>
        <button type="button" class="small" onClick=${() => controllerRef.current.abort()}>Cancel</button>
      </div>`;
  }
  return html`
    <label class=${isDragOver ? "drop-zone drag-over" : "drop-zone"}>
      <input type="file" class="visually-hidden" onChange=${handleFileChange} />
      <${Icon} name="upload" />
      <strong>${title}</strong>
      <span class="muted">${description}</span>
    </label>
    <${ErrorAlert} error=${uploadAction.error} />
    ${renderFooter?.(uploadAction.error, () => uploadAction.run(progress.file))}`;
}
