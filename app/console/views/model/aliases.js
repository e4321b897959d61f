import { DeleteButton } from "../../components/delete-button.js";
import { AsyncContent, ErrorAlert } from "../../components/feedback.js";
import { makeSubmitHandler, TextInput } from "../../components/fields.js";
import { Card, TruncatedText } from "../../components/layout.js";
import { Table } from "../../components/table.js";
import { encodePath, postJson, putJson } from "../../lib/api.js";
import { useAction, useFetch } from "../../lib/async-hooks.js";
import { formatRelativeTime } from "../../lib/format.js";
import { html, useState } from "../../lib/preact.js";
import { routes } from "../../lib/routes.js";
import { ForceDialog } from "./force-dialog.js";

export function AliasList({ model, onChanged }) {
  const apiPath = encodePath`v1/models/${model.name}/aliases`;
  const getAliasPath = (alias) => apiPath + encodePath`/${alias}`;
  const result = useFetch(apiPath);
  const [newAlias, setNewAlias] = useState();
  function reloadAliases() {
    result.reload();
    onChanged();
  }
  const [conflict, setConflict] = useState();
  const updateAction = useAction(async (sendRequest, force = false) => {
    setConflict();
    try {
      await sendRequest(force);
    } catch (error) {
      // The only conflict with `errorDetails` is an incompatible version.
      if (error.status !== 409 || !error.errorDetails.length) throw error;
      setConflict({ error, sendRequest });
    } finally {
      reloadAliases();
    }
  });
  // Sending the displayed version as expected_version rejects the update if someone else has just moved the alias.
  const setAlias = (alias, expected_version, force) =>
    putJson(getAliasPath(alias), { version: model.version, expected_version, force });
  const rollBack = ({ alias, version }, force) =>
    postJson(`${getAliasPath(alias)}/rollback`, { expected_version: version, force });
  const createAlias = () => updateAction.run(() => setAlias(newAlias.trim(), 0).then(() => setNewAlias()));

  const renderButton = (name, sendRequest) =>
    html`<button type="button" class="small" onClick=${() => updateAction.run(sendRequest)}>${name}</button>`;
  const renderActions = (entry) => html`
    <div class="row justify-end">
      ${entry.version !== model.version &&
        renderButton(`Move to ${model.version}`, (force) => setAlias(entry.alias, entry.version, force))}
      ${entry.previous_version &&
        renderButton(`Roll back to ${entry.previous_version}`, (force) => rollBack(entry, force))}
      <${DeleteButton} key=${entry.ref} name=${entry.ref} description="Requests to this alias will fail."
        apiPath=${getAliasPath(entry.alias)} onDeleted=${reloadAliases} />
    </div>`;
  const columns = [
    {
      name: "Alias",
      renderCell: ({ ref, model_id, version }) => html`
        <strong><${TruncatedText} text=${ref} /></strong>
        <a href=${routes.model(model_id, "versions")}>Version ${version}</a>`,
    },
    { name: "Updated", hideOnMobile: true, renderCell: (entry) => formatRelativeTime(entry.moved_at) },
    { name: html`<span class="visually-hidden">Actions</span>`, renderCell: renderActions },
  ];
  return html`
    <${Card} flush title="Aliases"
      description="An alias is a stable name for callers, which you can point to any version.">
      <${AsyncContent} result=${result}>
        ${({ items }) => items.length > 0 && html`<${Table} label="Aliases" columns=${columns} rows=${items} />`}
      <//>
      <${ErrorAlert} error=${updateAction.error} />
      ${conflict && html`
        <${ForceDialog} error=${conflict.error} onForce=${() => updateAction.run(conflict.sendRequest, true)}
          onClose=${() => setConflict()} />`}
      <form class="row inset" onSubmit=${makeSubmitHandler(createAlias)}>
        <${TextInput} aria-label="New alias" placeholder="production" required pattern=".*\\w.*" value=${newAlias}
          onChange=${setNewAlias} />
        <button type="submit" aria-busy=${updateAction.busy}>Create alias for version ${model.version}</button>
      </form>
    <//>`;
}
