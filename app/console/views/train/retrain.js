import { routes } from "../../lib/routes.js";

/** Returns the route of the training form, prefilled with the settings of a job or a model. */
export function getRetrainRoute(source) {
  const { dataset_id, target, task, positive_class, name, seed, weight, exclude, evaluation } = source;
  const request = {
    dataset_id,
    target,
    task,
    positive_class,
    name,
    weight,
    spec: source.requested_spec ?? source.spec,
  };
  const nonDefaults = { seed: seed || null, exclude: exclude.length ? exclude : null };
  const omitNulls = (object) => Object.fromEntries(Object.entries(object).filter(([, value]) => value !== null));
  return routes.train(omitNulls({ ...request, ...nonDefaults, evaluation: omitNulls(evaluation) }));
}
