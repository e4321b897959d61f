// Spec kinds and their fields, derived from the OpenAPI document.
import { getSchemaName, getVariants } from "../../lib/openapi.js";

const isSpec = (variant) => Boolean(variant.discriminator);

/** Returns a Map from each kind to its schema. */
export function getKindSchemas(getSchema) {
  const { mapping } = getVariants(getSchema("JobRequest").properties.spec, getSchema)[0].discriminator;
  return new Map(Object.entries(mapping).map(([kind, reference]) => [kind, getSchema(getSchemaName(reference))]));
}

/** Returns "member" for a nested spec, "members" for a list of specs, and otherwise "value". */
export function getFieldRole(field, getSchema) {
  const variants = getVariants(field, getSchema);
  if (variants.some(isSpec)) return "member";
  return variants.some(({ items }) => items && getVariants(items, getSchema).some(isSpec)) ? "members" : "value";
}

const DEFAULT_MEMBERS = [{ kind: "random_forest" }, { kind: "gradient_boosting" }, { kind: "linear" }];

/** Returns a valid spec of `kind`, which inherits the name and members of `previousSpec`. */
export function createSpec(kind, getSchema, previousSpec = {}) {
  const { properties, required = [] } = getKindSchemas(getSchema).get(kind);
  const spec = { kind, ...(previousSpec.name && { name: previousSpec.name }) };
  for (const name of required.filter((fieldName) => fieldName !== "kind")) {
    const role = getFieldRole(properties[name], getSchema);
    if (role === "members") spec[name] = previousSpec[name] ?? DEFAULT_MEMBERS;
    if (role === "member") spec[name] = previousSpec[name] ?? DEFAULT_MEMBERS[0];
  }
  return kind === "search" ? { ...spec, params: { max_depth: [4, 8, 16] }, estimator: DEFAULT_MEMBERS[0] } : spec;
}
