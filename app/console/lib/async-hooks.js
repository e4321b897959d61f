// Hooks that track the state of asynchronous API calls.
import { getJson } from "./api.js";
import { useEffect, useRef, useState } from "./preact.js";

/**
 * Calls `fetchData(signal)` whenever the string `cacheKey` changes, unless it is null.
 * Returns `{data, error, loading, reload}`. `keepPrevious` keeps the previous data while the next is loading.
 * `getRefreshMs(data)` returns the polling interval, or a falsy value to stop polling.
 */
export function useAsync(cacheKey, fetchData, { keepPrevious = false, debounceMs = 0, getRefreshMs } = {}) {
  const [state, setState] = useState({ cacheKey: null });
  const [reloadCount, setReloadCount] = useState(0);

  useEffect(() => {
    if (cacheKey === null) return;
    const controller = new AbortController();
    let timer;
    let data;
    async function loadData() {
      let error;
      try {
        data = await fetchData(controller.signal);
      } catch (thrownError) {
        error = thrownError;
      }
      if (controller.signal.aborted) return;
      setState({ cacheKey, data, error });
      const refreshMs = data && getRefreshMs?.(data);
      if (refreshMs) timer = setTimeout(loadData, error ? 2000 : refreshMs);
    }
    timer = setTimeout(loadData, state.cacheKey === null ? 0 : debounceMs);
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [cacheKey, reloadCount]);

  const isCurrent = state.cacheKey === cacheKey;
  const isVisible = isCurrent || (keepPrevious && cacheKey !== null);
  return {
    data: isVisible ? state.data : undefined,
    error: isVisible ? state.error : undefined,
    loading: !isCurrent,
    reload: () => setReloadCount((count) => count + 1),
  };
}

export const useFetch = (apiPath, options) => useAsync(apiPath, (signal) => getJson(apiPath, { signal }), options);

/** Wraps a user-triggered async action. Returns `{busy, data, error, run, clear}`. `run` is ignored while busy. */
export function useAction(action) {
  const [state, setState] = useState({ busy: false });
  const isRunning = useRef(false);
  async function run(...args) {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ busy: true });
    try {
      setState({ busy: false, data: await action(...args) });
    } catch (error) {
      setState({ busy: false, error: error.name === "AbortError" ? undefined : error });
    }
    isRunning.current = false;
  }
  return { ...state, run, clear: () => setState({ busy: isRunning.current }) };
}
