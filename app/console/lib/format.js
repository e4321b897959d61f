// Display formats for numbers, times and names.
export const EMPTY_VALUE = "–";
const LOCALE = "en-US"; // the UI is in English, and its inputs require a decimal point
const makeNumberFormatter = (options) => new Intl.NumberFormat(LOCALE, options).format;
const formatInteger = makeNumberFormatter({ maximumFractionDigits: 0 });
const formatFourDigits = makeNumberFormatter({ maximumSignificantDigits: 4 });
const formatCompact = makeNumberFormatter({ notation: "compact", maximumSignificantDigits: 4 });
/** Replaces a leading hyphen with a typographic minus, and removes it from a negative zero. */
const normalizeMinusSign = (text) => text.replace(/^-(?=.*[1-9])/, "−").replace(/^-/, "");

export const formatCount = (value) => formatInteger(value);
export const pluralize = (value, singular, plural = `${singular}s`) =>
  `${formatInteger(value)} ${value === 1 ? singular : plural}`;

export function formatNumber(value) {
  if (typeof value !== "number") return value ?? EMPTY_VALUE;
  const magnitude = Math.abs(value);
  if (magnitude >= 1e15 || (magnitude > 0 && magnitude < 1e-4)) return normalizeMinusSign(value.toExponential(2));
  if (magnitude >= 1e7) return normalizeMinusSign(formatCompact(value));
  if (magnitude >= 1000 && magnitude < 10_000) return normalizeMinusSign(value.toFixed(0)); // may be a year
  return normalizeMinusSign(magnitude >= 1000 ? formatInteger(value) : formatFourDigits(value));
}

/** Formats with four significant digits, including trailing zeros, so that scores align. */
export const formatSignificant = (value) =>
  Math.abs(value) >= 1e-4 && Math.abs(value) < 999 ? normalizeMinusSign(value.toPrecision(4)) : formatNumber(value);

/** Returns a formatter that uses the same number of decimals for all values up to `maxValue`. */
export function makeFixedFormatter(maxValue) {
  const decimals = 2 - Math.floor(Math.log10(maxValue));
  return decimals < 0 || decimals > 6 ? formatNumber : (value) => normalizeMinusSign(value.toFixed(decimals));
}

export const formatTick = (value) =>
  Math.abs(value) >= 1e4 && Math.abs(value) < 1e15 ? normalizeMinusSign(formatCompact(value)) : formatNumber(value);
export const formatFixed = (value) =>
  Math.abs(value ?? Infinity) < 100 ? normalizeMinusSign(value.toFixed(3)) : formatNumber(value);
export const formatSigned = (value, format = formatNumber) =>
  value > 0 && /[1-9]/.test(format(value)) ? `+${format(value)}` : format(value);
export const formatPercent = (fraction, digits = 1) =>
  fraction == null ? EMPTY_VALUE : normalizeMinusSign(`${(100 * fraction).toFixed(digits)}%`);

export function formatBytes(byteCount) {
  const unitIndex = Math.min(3, Math.floor(Math.log10(Math.max(1, byteCount)) / 3));
  return `${Number((byteCount / 1000 ** unitIndex).toPrecision(3))} ${["B", "kB", "MB", "GB"][unitIndex]}`;
}

export function formatDuration(seconds) {
  if (seconds < 59.5) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const wholeSeconds = Math.round(seconds);
  const minutes = Math.floor(wholeSeconds / 60);
  return minutes < 60 ? `${minutes} min ${wholeSeconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function formatRelativeTime(timestamp) {
  const minutes = Math.floor((Date.now() - new Date(timestamp)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(timestamp).toLocaleDateString(LOCALE, { dateStyle: "medium" });
}

/** Converts `early_stopping` to `Early stopping`. For API names only, never for user data. */
export const humanizeName = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** UI labels of the API parameters that server messages refer to. */
export const OPTION_LABELS = new Map([
  ["format", "Format"],
  ["encoding", "Encoding"],
  ["delimiter", "Delimiter"],
  ["quote", "Quote character"],
  ["sheet", "Sheet"],
  ["skip_rows", "Leading rows to skip"],
  ["header_rows", "Header rows"],
  ["description_rows", "Description rows below the header"],
  ["skip_footer", "Trailing rows to skip"],
  ["subtotal_lines", "Subtotal line numbers"],
  ["reader_version", "Reader version"],
  ["decimal", "Decimal separator"],
  ["date_order", "Date order"],
  ["missing", "Missing values"],
  ["types", "Type"],
  ["exclude", "Feature columns"],
  ["positive_class", "Positive class"],
]);

const KIND_LABELS = new Map([
  ["adaboost", "AdaBoost"],
  ["extra_trees", "Extra-trees"],
  ["knn", "Nearest neighbours"],
  ["mlp", "Neural network"],
  ["svm", "Support vector machine"],
  ["tree", "Decision tree"],
]);
export const formatKind = (kind) => KIND_LABELS.get(kind) ?? humanizeName(kind);
export const formatModelName = (model) => (model.name ? `${model.name}@${model.version}` : model.id);
export const getDatasetName = (dataset) => dataset.name ?? dataset.id;
export const removeExtension = (filename) => filename.replace(/(\.\w{1,8}){1,2}$/, "");
