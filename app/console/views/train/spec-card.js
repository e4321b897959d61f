// Recursive editor for a spec and its members. All fields are generated from the spec's schema.

import { Disclosure, FieldError, Select } from "../../components/fields.js";
import { Icon } from "../../components/icon.js";
import { ApiMessage } from "../../components/layout.js";
import { findFieldError, SchemaField, withField } from "../../components/schema-field.js";
import { formatKind, humanizeName } from "../../lib/format.js";
import { html, useRef } from "../../lib/preact.js";
import { createSpec, getFieldRole, getKindSchemas } from "./kinds.js";
import { SearchSpace } from "./search-space.js";

// The most often changed fields, which the root card always shows. The others are collapsed.
const PRIMARY_FIELDS =
  "time_limit n_estimators learning_rate max_depth strategy C kernel n_neighbors hidden_layer_sizes".split(" ");
const getFieldOrder = (name) =>
  PRIMARY_FIELDS.includes(name) ? PRIMARY_FIELDS.indexOf(name) : PRIMARY_FIELDS.length + (name === "random_state");
// Labels for fields whose humanized names would be unclear.
const FIELD_LABELS = {
  cv: "Folds (cv)",
  n_estimators: "Number of estimators",
  n_iter_no_change: "Early stopping rounds",
  n_neighbors: "Number of neighbours",
  p: "Minkowski power (p)",
  time_limit: "Time limit in seconds",
  tol: "Tolerance (tol)",
};

/** The cards of a field that holds one nested spec or a list of them. */
function MemberCards({ name, field, isList, isOptional, value, resolvedSpec, fieldPath, onChange, ...cardProps }) {
  const groupRef = useRef();
  const title = isList ? "Member" : humanizeName(name);
  const members = isList ? (value ?? []) : [value].filter(Boolean);
  function updateMembers(nextMembers) {
    if (nextMembers.length < members.length) groupRef.current.focus(); // the focused button is about to be removed
    onChange(isList ? nextMembers : nextMembers[0]);
  }
  const error = cardProps.errorDetails?.find((detail) => detail.field === fieldPath)?.message;
  const canRemove = isList ? members.length > 1 : isOptional;
  const newMember = { kind: (!isList && resolvedSpec?.kind) || "linear" };
  return html`
    <div class="members" ref=${groupRef} tabindex="-1">
      <h3>${isList ? "Members" : title}</h3>
      ${members.map((member, index) => html`
        <${SpecCard} ...${cardProps} spec=${member} title=${isList ? `${title} ${index + 1}` : title}
          hasNameField=${isList} fieldPath=${isList ? `${fieldPath}.${index}` : fieldPath}
          resolvedSpec=${isList ? resolvedSpec?.[index] : resolvedSpec}
          onChange=${(spec) => updateMembers(members.with(index, spec))}
          onRemove=${canRemove && (() => updateMembers(members.toSpliced(index, 1)))} />`)}
      ${!members.length && field.description && html`<p class="hint"><${ApiMessage} text=${field.description} /></p>`}
      <${FieldError} error=${(isList || !members.length) && error} />
      ${(isList || !members.length) && html`
        <button type="button" class="small add-button" onClick=${() => updateMembers([...members, newMember])}>
          <${Icon} name="add" />${isList ? "Add a member" : `Choose the ${title.toLowerCase()}`}
        </button>`}
    </div>`;
}

/** `resolvedSpec` is `spec` with the server's defaults applied, and `fieldPath` is its dotted path in the request. */
export function SpecCard({
  spec,
  resolvedSpec,
  fieldPath,
  title,
  hasNameField,
  getSchema,
  errorDetails,
  onChange,
  onRemove,
}) {
  const kinds = getKindSchemas(getSchema);
  const { properties = {}, required = [], description = "" } = kinds.get(spec.kind) ?? {};
  const defaults = resolvedSpec?.kind === spec.kind ? resolvedSpec : {};
  const bindField = (name) => ({
    name,
    getSchema,
    field: properties[name],
    value: spec[name],
    onChange: (value) => onChange(withField(spec, name, value)),
  });
  const getFieldError = (name) => findFieldError(errorDetails, `${fieldPath}.${name}`);
  const getFieldsWithRole = (...roles) =>
    Object.keys(properties).filter((name) => roles.includes(getFieldRole(properties[name], getSchema)));

  const isHidden = (name) =>
    ["kind", "params"].includes(name) || (name === "name" && !hasNameField) || "const" in properties[name];
  const parameterNames = getFieldsWithRole("value")
    .filter((name) => !isHidden(name))
    .sort((a, b) => getFieldOrder(a) - getFieldOrder(b));
  const primaryFields = fieldPath === "spec" ? parameterNames.filter((name) => PRIMARY_FIELDS.includes(name)) : [];
  const collapsedFields = parameterNames.filter((name) => !primaryFields.includes(name));
  const collapsedTitle = primaryFields.length ? "More parameters" : "Parameters";
  const customizedCount = collapsedFields.filter((name) => spec[name] != null).length;
  const renderFields = (names) => html`
    <div class="fields">
      ${names.map((name) => html`
        <${SchemaField} key=${name} ...${bindField(name)} label=${FIELD_LABELS[name]} error=${getFieldError(name)}
          defaultValue=${spec[name] == null ? defaults[name] : undefined} />`)}
    </div>`;
  const error = errorDetails?.find(({ field }) => field === fieldPath || field === `${fieldPath}.kind`)?.message;

  return html`
    <div class="spec" role="group" aria-label=${title}>
      <header>
        <${Select} aria-label="Kind" aria-invalid=${error ? "true" : null} value=${spec.kind}
          options=${[...kinds.keys()].map((kind) => [kind, formatKind(kind)]).sort((a, b) => a[1].localeCompare(b[1]))}
          onChange=${(kind) => onChange(createSpec(kind, getSchema, spec))} />
        <p class="hint"><${ApiMessage} text=${description.split("\n\n")[0]} /></p>
        ${onRemove && html`
          <button type="button" class="small ghost" aria-label="Remove ${title.toLowerCase()}" title="Remove"
            onClick=${onRemove}>
            <${Icon} name="close" />
          </button>`}
      </header>
      <${FieldError} error=${error} />
      ${primaryFields.length > 0 && renderFields(primaryFields)}
      ${collapsedFields.length > 0 && html`
        <${Disclosure} key=${spec.kind} forceOpen=${collapsedFields.some(getFieldError)}
          summary="${collapsedTitle}${customizedCount ? ` (${customizedCount} set)` : ""}">
          ${renderFields(collapsedFields)}
        <//>`}
      ${getFieldsWithRole("member", "members").map((name) => html`
        <${MemberCards} key=${name} ...${bindField(name)}
          isList=${getFieldRole(properties[name], getSchema) === "members"} isOptional=${!required.includes(name)}
          resolvedSpec=${defaults[name]} fieldPath="${fieldPath}.${name}" errorDetails=${errorDetails} />`)}
      ${properties.params && html`
        <${SearchSpace} ...${bindField("params")} estimator=${spec.estimator}
          fieldPath="${fieldPath}.params" errorDetails=${errorDetails} />`}
    </div>`;
}
