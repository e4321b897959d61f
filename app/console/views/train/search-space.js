// Editor for a search's parameters and their candidate values.

import { FieldError, parseNumberOrText, SelectField, TextField, toOptions } from "../../components/fields.js";
import { Icon } from "../../components/icon.js";
import { findFieldError, parseJsonOrText, withField } from "../../components/schema-field.js";
import { html } from "../../lib/preact.js";
import { getFieldRole, getKindSchemas } from "./kinds.js";

const NON_TUNABLE_FIELDS = ["kind", "name", "params"];
const HINT = "A list such as `4, 8, null`, or a range such as `0.01 to 0.3`.";

/** Returns the dotted path of every tunable parameter of a spec and its members. */
function getParameterPaths(spec, getSchema) {
  const fields = Object.entries(getKindSchemas(getSchema).get(spec?.kind)?.properties ?? {});
  const getMemberPaths = (prefix, member) =>
    getParameterPaths(member, getSchema).map((suffix) => `${prefix}.${suffix}`);
  return fields.flatMap(([name, field]) => {
    const role = getFieldRole(field, getSchema);
    if (role === "members")
      return (spec[name] ?? []).flatMap((member, index) => getMemberPaths(`${name}.${index}`, member));
    if (role === "member") return getMemberPaths(name, spec[name]);
    return NON_TUNABLE_FIELDS.includes(name) ? [] : [name];
  });
}

function parseValues(text) {
  if (/^\s*[[{]/.test(text)) return parseJsonOrText(text);
  const bounds = text.split(" to ").map(parseNumberOrText);
  if (bounds.length === 2) return { min: bounds[0], max: bounds[1] };
  const items = text.split(",").filter((item) => item.trim());
  return items.map((item) => (/^\s*(null|true|false)\s*$/.test(item) ? JSON.parse(item) : parseNumberOrText(item)));
}

const formatValues = (values) =>
  Array.isArray(values) && values.every((value) => value === null || typeof value !== "object")
    ? values.map(String).join(", ")
    : JSON.stringify(values);

export function SearchSpace({ value: params = {}, estimator, getSchema, fieldPath, errorDetails, onChange }) {
  const entries = Object.entries(params);
  const unusedPaths = getParameterPaths(estimator, getSchema).filter((path) => !Object.hasOwn(params, path));
  const error = errorDetails?.find(({ field }) => field === fieldPath)?.message;
  const renderParameter = ([path, values], index) => html`
    <div class="parameter">
      <${SelectField} label="Parameter ${index + 1}" options=${toOptions(unusedPaths)} value=${path}
        onChange=${(newPath) => onChange(Object.fromEntries(entries.with(index, [newPath, values])))} />
      <${TextField} label="Values of ${path}" hint=${HINT} parse=${parseValues} format=${formatValues}
        value=${values.length === 0 ? undefined : values} error=${findFieldError(errorDetails, `${fieldPath}.${path}`)}
        onChange=${(newValues) => onChange(withField(params, path, newValues ?? []))} />
      <button type="button" class="small ghost" aria-label="Remove ${path}" title="Remove"
        onClick=${() => onChange(withField(params, path, undefined))}><${Icon} name="close" /></button>
    </div>`;
  return html`
    <div class="members">
      <h3>Search space</h3>
      ${entries.map(renderParameter)}
      <${FieldError} error=${error} />
      ${unusedPaths.length > 0 && html`
        <button type="button" class="small add-button" onClick=${() => onChange(withField(params, unusedPaths[0], []))}>
          <${Icon} name="add" />Add a parameter
        </button>`}
    </div>`;
}
