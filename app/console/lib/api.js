// Client for the public API. Paths are relative to the console's URL, so any path prefix works.
import { getApiKey } from "./api-key.js";

export const BASE_URL = new URL("../..", import.meta.url);
export const UNAUTHORIZED_EVENT = "key-refused";
export const WARNINGS_HEADER = "Ensemblery-Warnings"; // carries the warnings of a file response
const NETWORK_ERROR_MESSAGE = "The server cannot be reached.";

/** A problem+json response. `status` is 0 for a network error. */
export class ApiError extends Error {
  constructor(status, message, errorDetails = []) {
    super(message);
    this.status = status;
    this.errorDetails = errorDetails;
  }
}

/** Template tag that URL-encodes each interpolated value. */
export const encodePath = (strings, ...values) => String.raw({ raw: strings }, ...values.map(encodeURIComponent));

/** Appends `query` to `url`. Null and undefined values are omitted, and an array repeats its parameter. */
export function withQuery(url, query) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values ?? []].flat().map((value) => [name, value]));
  return pairs.length ? `${url}?${new URLSearchParams(pairs)}` : url;
}

const buildAuthHeaders = (key) => (key ? { Authorization: `Bearer ${key}` } : {});

/** Returns a successful response, and throws an `ApiError` for any other. */
async function checkResponse(response) {
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event(UNAUTHORIZED_EVENT));
  const problem = await response.json().catch(() => ({})); // a proxy's error page is not JSON
  throw new ApiError(response.status, problem.detail ?? `The server returned ${response.status}.`, problem.errors);
}

async function sendRequest(method, apiPath, { json, signal, key = getApiKey() } = {}) {
  const headers = { ...buildAuthHeaders(key), ...(json && { "Content-Type": "application/json" }) };
  const request = { method, headers, signal, body: json && JSON.stringify(json) };
  const response = await fetch(new URL(apiPath, BASE_URL), request).catch(() => {
    throw new ApiError(0, NETWORK_ERROR_MESSAGE);
  });
  return checkResponse(response);
}

export const getJson = async (apiPath, options) => (await sendRequest("GET", apiPath, options)).json();
export const postJson = async (apiPath, json, options) =>
  (await sendRequest("POST", apiPath, { ...options, json })).json();
export const putJson = async (apiPath, json) => (await sendRequest("PUT", apiPath, { json })).json();
export const deleteResource = (apiPath) => sendRequest("DELETE", apiPath);

/** POSTs `file` and resolves to the response. Uses XMLHttpRequest, because `fetch` reports no upload progress. */
export function uploadFile(apiPath, file, { onProgress, signal }) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", new URL(apiPath, BASE_URL));
    request.responseType = "blob";
    const headers = { ...buildAuthHeaders(getApiKey()), "Content-Type": "application/octet-stream" };
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    request.upload.onprogress = (event) => onProgress(event.loaded / (event.total || 1));
    request.onload = () => {
      const headers = { [WARNINGS_HEADER]: request.getResponseHeader(WARNINGS_HEADER) ?? "[]" };
      resolve(checkResponse(new Response(request.response, { status: request.status, headers })));
    };
    request.onerror = () => reject(new ApiError(0, "The server is unreachable, or the file is unreadable."));
    request.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}

export function saveBlob(blob, filename) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: filename });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Fetches a file and saves it. A plain link cannot send the Authorization header. */
export const downloadFile = async (apiPath, filename) =>
  saveBlob(await (await sendRequest("GET", apiPath)).blob(), filename);
