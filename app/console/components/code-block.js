// Copyable code blocks, and formatters for JSON and curl commands.
import { BASE_URL } from "../lib/api.js";
import { getApiKey } from "../lib/api-key.js";
import { html, useEffect, useRef, useState } from "../lib/preact.js";
import { Icon } from "./icon.js";

const MAX_INLINE_WIDTH = 40;
const quoteForShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** Returns indented JSON, with short arrays and objects on one line. */
export function formatJson(value, indent = "", prefix = "") {
  if (value === null || typeof value !== "object") return prefix + JSON.stringify(value);
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const items = Object.entries(value)
    .filter(([, item]) => item !== undefined)
    .map(([name, item]) => formatJson(item, `${indent}  `, open === "{" ? `${JSON.stringify(name)}: ` : ""));
  const line = prefix + open + items.join(", ") + close;
  if (!line.includes("\n") && indent.length + line.length <= MAX_INLINE_WIDTH) return line;
  return `${prefix}${open}\n${items.map((item) => `${indent}  ${item}`).join(",\n")}\n${indent}${close}`;
}

/** Returns a curl command that POSTs `body`. It refers to the API key by environment variable, never by value. */
export const buildCurlCommand = (apiPath, body) =>
  [
    `curl ${quoteForShell(new URL(apiPath, BASE_URL).href)}`,
    ...(getApiKey() ? ['-H "Authorization: Bearer $ENSEMBLERY_API_KEY"'] : []),
    "-H 'Content-Type: application/json'",
    `-d ${quoteForShell(formatJson(body))}`,
  ].join(" \\\n  ");

export function CodeBlock({ label, text }) {
  const [copied, setCopied] = useState(false);
  const blockRef = useRef();
  useEffect(() => {
    const timer = copied && setTimeout(() => setCopied(false), 1500);
    return () => clearTimeout(timer);
  }, [copied]);
  async function copyText() {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(true);
    } catch {
      getSelection().selectAllChildren(blockRef.current); // the Clipboard API is unavailable over plain HTTP
    }
  }
  return html`
    <div class="code">
      <pre ref=${blockRef} role="region" aria-label=${label} tabindex="0">${text}</pre>
      <button type="button" class="small ghost" aria-label="Copy ${label}" title="Copy" onClick=${copyText}>
        <${Icon} name=${copied ? "check" : "copy"} />
      </button>
    </div>`;
}
