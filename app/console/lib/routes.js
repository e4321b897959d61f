// Routing. Routes are in the URL fragment, so they need no support from the server or a proxy.
import { encodePath, withQuery } from "./api.js";
import { useEffect, useLayoutEffect, useState } from "./preact.js";

export const routes = {
  home: () => "#/",
  datasets: () => "#/data",
  dataset: (id, tab = "") => encodePath`#/data/${id}/${tab}`.replace(/\/$/, ""),
  train: (request) => withQuery("#/train", { request: request && JSON.stringify(request) }),
  jobs: () => "#/jobs",
  job: (id) => encodePath`#/jobs/${id}`,
  models: () => "#/models",
  model: (id, tab = "") => encodePath`#/models/${id}/${tab}`.replace(/\/$/, ""),
  compare: (id = "") => encodePath`#/compare/${id}`.replace(/\/$/, ""),
};

function parseLocation() {
  const [, segments, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  // Unlike decodeURIComponent, URLSearchParams does not throw on malformed input.
  const decodeSegment = (segment) => new URLSearchParams(`value=${segment}`).get("value");
  return { segments: segments.split("/").filter(Boolean).map(decodeSegment), query: new URLSearchParams(query) };
}

/** Returns `{segments, query, navigationCount}` for the current route, and re-renders on navigation. */
export function useRoute() {
  const [navigationCount, setNavigationCount] = useState(0);
  useLayoutEffect(() => addEventListener("hashchange", () => setNavigationCount((count) => count + 1)), []);
  return { ...parseLocation(), navigationCount };
}

export const navigate = (route) => location.assign(route);
export const replaceRoute = (route) => location.replace(route);

/** Writes `state` to the route's query, without navigating or adding a history entry. */
export function useQuerySync(state) {
  const query = withQuery("", state);
  useEffect(() => {
    const initialHash = location.hash;
    const updateUrl = () =>
      location.hash === initialHash && history.replaceState(null, "", initialHash.split("?")[0] + query);
    const timer = setTimeout(updateUrl, 150); // debounced, because browsers rate-limit replaceState
    return () => clearTimeout(timer);
  }, [query]);
}
