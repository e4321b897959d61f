// Generates a form control from a JSON Schema property.
import { humanizeName } from "../lib/format.js";
import { getVariants } from "../lib/openapi.js";
import { html } from "../lib/preact.js";
import { parseNumberOrText, SelectField, TextField } from "./fields.js";

const getChoices = (variant) => {
  if (variant.type === "boolean" && variant.const === undefined) return [true, false];
  return variant.enum ?? (variant.const === undefined ? [] : [variant.const]);
};

/** Returns the field's description without its default value, which the control shows. */
const getFieldDescription = ({ description }) => description?.replace(/ ?Default: `.*`\.$/, "") || undefined;

export function formatValue(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value) && value.every((item) => !Array.isArray(item))) return value.map(formatValue).join(", ");
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

export function parseJsonOrText(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text.trim();
  }
}

/** Returns a function that parses input text to a value of one of the schema's `variants`. */
function makeParser(variants, choices) {
  const arrayVariant = variants.find((variant) => variant.type === "array");
  const isText = (variant) => variant?.type === "string" && !getChoices(variant).length;
  return (text) => {
    if (variants.some(isText)) return text;
    if (/^\s*(null|none)\s*$/i.test(text) && !choices.includes(text.trim())) return null; // empty text is undefined
    if (/^\s*[[{]/.test(text)) return parseJsonOrText(text);
    if (arrayVariant) {
      const items = text.split(",").filter((item) => item.trim());
      return items.map((item) => (isText(arrayVariant.items) ? item.trim() : parseNumberOrText(item)));
    }
    // JSON.stringify writes 1.0 as 1, which the server rejects as ambiguous between a count and a fraction.
    return choices.includes("all") && /^\s*1\.0*\s*$/.test(text) ? "all" : parseNumberOrText(text);
  };
}

/**
 * `defaultValue` is what the server uses while the field is empty, and `defaultLabel` labels it.
 * `label`, `description` and `valueLabels` (a Map from value to label) override the schema's text.
 */
export function SchemaField({
  name,
  label,
  description,
  valueLabels,
  defaultLabel = "Default",
  field,
  getSchema,
  defaultValue,
  ...controlProps
}) {
  const variants = getVariants(field, getSchema);
  const choices = variants.flatMap(getChoices);
  const getValueLabel = (value) => valueLabels?.get(value) ?? formatValue(value);
  const defaultText = getValueLabel(defaultValue ?? field["x-default"] ?? "");
  const listHint = variants.some((variant) => variant.type === "array") && "Comma-separated.";
  const hint = [description ?? getFieldDescription(field), listHint].filter(Boolean).join(" ") || undefined;
  const fieldProps = { label: label ?? humanizeName(name), hint, ...controlProps };
  if (variants.every((variant) => getChoices(variant).length)) {
    return html`
      <${SelectField} ...${fieldProps} emptyLabel=${defaultText ? `${defaultLabel} (${defaultText})` : defaultLabel}
        options=${choices.map((choice) => [choice, getValueLabel(choice)])} />`;
  }
  return html`
    <${TextField} ...${fieldProps} placeholder=${defaultText} suggestions=${choices}
      parse=${makeParser(variants, choices)} format=${formatValue} />`;
}

/** Returns a copy of `object` with `name` set to `value`, or removed if `value` is undefined. */
export function withField(object, name, value) {
  return Object.fromEntries(
    Object.entries({ ...object, [name]: value }).filter(([, fieldValue]) => fieldValue !== undefined),
  );
}

/** Returns the message of the first error at or below the dotted `fieldPath`. */
export const findFieldError = (errorDetails, fieldPath) =>
  errorDetails?.find(({ field }) => field === fieldPath || field?.startsWith(`${fieldPath}.`))?.message;
