// Access to the OpenAPI schemas, from which the console generates its forms.
import { getJson } from "./api.js";
import { useAsync } from "./async-hooks.js";

let cachedSchemas;

async function loadSchemaLookup() {
  cachedSchemas ??= (await getJson("openapi.json")).components.schemas;
  // A schema that both requests and responses use has an -Input and an -Output entry.
  return (name) => cachedSchemas[name] ?? cachedSchemas[`${name}-Input`];
}

/** Loads the OpenAPI document. The result's `data` is a function `getSchema(name)`. */
export const useSchemas = () => useAsync("schemas", loadSchemaLookup);

export const getSchemaName = (reference) => reference.split("/").pop();

/** Returns the non-null alternatives of a field's schema, with `$ref` and `anyOf` resolved. */
export function getVariants(field, getSchema) {
  if (field.$ref) return getVariants(getSchema(getSchemaName(field.$ref)), getSchema);
  if (field.anyOf) return field.anyOf.flatMap((variant) => getVariants(variant, getSchema));
  return field.type === "null" ? [] : [field];
}
