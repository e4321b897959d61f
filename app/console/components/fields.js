// Form controls, each with its label, hint and error.
import { html, useId, useState } from "../lib/preact.js";
import { ApiMessage } from "./layout.js";

export const FieldError = ({ id, error }) =>
  error && html`<p id=${id} class="error" role="alert"><${ApiMessage} text=${error} /></p>`;

/** A labelled field. `children(attributes)` renders the control. */
export function Field({ label, hint, error, children }) {
  const id = useId();
  const message = error ?? hint;
  return html`
    <div class="field">
      <label for=${id} title=${label}>${label}</label>
      ${children({ id, "aria-invalid": error ? "true" : null, "aria-describedby": message ? `${id}-note` : null })}
      <${FieldError} id="${id}-note" error=${error} />
      ${!error && hint && html`<p id="${id}-note" class="hint"><${ApiMessage} text=${hint} /></p>`}
    </div>`;
}

/** A select whose `options` are [value, label] pairs with values of any type. `emptyLabel` labels `undefined`. */
export function Select({ options, value, emptyLabel, onChange, ...attributes }) {
  const allOptions = emptyLabel === undefined ? [...options] : [[undefined, emptyLabel], ...options];
  if (value != null && !allOptions.some(([optionValue]) => optionValue === value))
    allOptions.push([value, String(value)]);
  const selectedIndex = allOptions.findIndex(([optionValue]) => optionValue === (value ?? undefined));
  return html`
    <select ...${attributes} value=${String(selectedIndex)}
      onChange=${(event) => onChange(allOptions[event.target.value][0])}>
      ${allOptions.map(([, name], index) => html`<option value=${String(index)}>${name}</option>`)}
    </select>`;
}

export const SelectField = ({ label, hint, error, ...selectProps }) => html`
  <${Field} label=${label} hint=${hint} error=${error}>
    ${(attributes) => html`<${Select} ...${attributes} ...${selectProps} />`}
  <//>`;

/**
 * A text input bound to `value` through `parse` and `format`. Empty text is undefined.
 * The typed text is kept while it parses to `value`, so that `0.` can be extended to `0.5`.
 */
export function TextInput({ value, parse = String, format = String, suggestions, onChange, ...attributes }) {
  const [typedText, setTypedText] = useState("");
  const listId = useId();
  const parseText = (text) => (text.trim() === "" ? undefined : parse(text));
  const matchesValue = JSON.stringify(parseText(typedText) ?? null) === JSON.stringify(value ?? null);
  function handleInput(event) {
    setTypedText(event.target.value);
    onChange(parseText(event.target.value));
  }
  return html`
    <input type="text" autocomplete="off" spellcheck=${false} ...${attributes}
      list=${suggestions?.length ? listId : null} value=${matchesValue ? typedText : value == null ? "" : format(value)}
      onInput=${handleInput} />
    ${suggestions?.length > 0 && html`
      <datalist
        id=${listId}>${suggestions.map((suggestion) => html`<option value=${String(suggestion)} />`)}</datalist>`}`;
}

export const TextField = ({ label, hint, error, ...inputProps }) => html`
  <${Field} label=${label} hint=${hint} error=${error}>
    ${(attributes) => html`<${TextInput} ...${attributes} ...${inputProps} />`}
  <//>`;

/** Parses a number. Other text is passed through, so that the server reports the validation error. */
export const parseNumberOrText = (text) =>
  /^\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?\s*$/i.test(text) ? Number(text) : text.trim();

export const toOptions = (names) => names.map((name) => [name, String(name)]);

export const Checkbox = ({ label, value, onChange }) => html`
  <label class="checkbox-label">
    <input type="checkbox" checked=${value} onChange=${() => onChange(!value)} />${label}
  </label>`;

/** A row of mutually exclusive buttons. `options` are [value, label] pairs. */
export const SegmentedControl = ({ label, options, value, onChange }) => html`
  <div class="segmented-control" role="group" aria-label=${label}>
    ${options.map(([optionValue, name]) => html`
      <button type="button" aria-pressed=${optionValue === value}
        onClick=${() => onChange(optionValue)}>${name}</button>`)}
  </div>`;

/** Filters `items` by name. Returns `[matches, searchInput]`, where the input is omitted for a short list. */
export function useSearch(items, label) {
  const [text, setText] = useState("");
  const searchTerm = text.trim().toLowerCase();
  const searchInput =
    items.length > 12 &&
    html`
    <input type="search" aria-label=${label} placeholder=${label} value=${text}
      onInput=${(event) => setText(event.target.value)} />`;
  return [searchTerm ? items.filter(({ name }) => name.toLowerCase().includes(searchTerm)) : items, searchInput];
}

/** A collapsible section that renders its content only while open. */
export function Disclosure({ summary, forceOpen, children }) {
  const [isOpen, setIsOpen] = useState(false);
  return html`
    <details open=${isOpen || Boolean(forceOpen)} onToggle=${(event) => setIsOpen(event.target.open)}>
      <summary>${summary}</summary>
      ${(isOpen || forceOpen) && children}
    </details>`;
}

export const makeSubmitHandler = (onSubmit) => (event) => {
  event.preventDefault();
  onSubmit();
};
