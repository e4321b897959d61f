import { ApiError, getJson } from "../lib/api.js";
import { getApiKey, storeApiKey } from "../lib/api-key.js";
import { useAction } from "../lib/async-hooks.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/preact.js";
import { Checkbox, Field, makeSubmitHandler } from "./fields.js";
import { Card, PageHeader } from "./layout.js";

async function verifyApiKey(key) {
  if (!/^[ -~]+$/.test(key)) throw new ApiError(401, "This key is not valid."); // not a valid header value
  // A predict-only key gets a 403 here, but is valid for its model's prediction form.
  await getJson("v1/models?limit=1", { key }).catch((error) => {
    if (error.status !== 403) throw error;
  });
}

export function KeyPrompt({ onAccepted }) {
  const [key, setKey] = useState("");
  const [remember, setRemember] = useState(false);
  const inputRef = useRef();
  useLayoutEffect(() => inputRef.current.focus(), []);
  const signInAction = useAction(async () => {
    await verifyApiKey(key.trim());
    storeApiKey(key.trim(), { remember });
    onAccepted();
  });
  return html`
    <div class="key-prompt stack">
      <${PageHeader} title="API key required"
        description=${getApiKey() ? "The stored key is no longer valid." : "Ask an administrator for a key."} />
      <${Card}>
        <form class="stack" onSubmit=${makeSubmitHandler(signInAction.run)}>
          <${Field} label="API key" error=${signInAction.error?.message} hint="The key is sent only to this server.">
            ${(attributes) => html`
              <input ...${attributes} ref=${inputRef} type="password" autocomplete="off" required value=${key}
                onInput=${(event) => setKey(event.target.value)} />`}
          <//>
          <${Checkbox} label="Remember the key in this browser" value=${remember} onChange=${setRemember} />
          <button type="submit" class="primary" aria-busy=${signInAction.busy}>Continue</button>
        </form>
      <//>
    </div>`;
}
