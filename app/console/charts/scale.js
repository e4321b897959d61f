// Domains, scales and ticks for charts.

/** Returns `[min, max]` of the finite values, widened if they are equal. */
export function computeExtent(values) {
  const finiteValues = values.filter(Number.isFinite);
  if (!finiteValues.length) return [0, 1];
  const low = finiteValues.reduce((a, b) => Math.min(a, b));
  const high = finiteValues.reduce((a, b) => Math.max(a, b));
  const padding = high - low > 1e-9 * Math.abs(high) ? 0 : Math.abs(high) / 20 || 0.5;
  return [low - padding, high + padding];
}

export function padDomain([low, high], fraction = 0.06) {
  return [low - fraction * (high - low), high + fraction * (high - low)];
}

export const makeLinearScale =
  ([low, high], [start, end]) =>
  (value) =>
    start + ((value - low) / (high - low)) * (end - start);

/** Returns about `maxCount` or fewer round tick values within the domain. */
export function computeTicks([low, high], maxCount) {
  const minStep = (high - low) / maxCount;
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const step = [1, 2, 5, 10].map((factor) => factor * magnitude).find((candidate) => candidate >= minStep * 0.99);
  const firstMultiple = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - firstMultiple + 1;
  return Array.from({ length }, (_, index) => Number(((firstMultiple + index) * step).toPrecision(12)));
}
