// Stores the API key in sessionStorage, or in localStorage if the user chooses to remember it.
// The name includes the path, because servers on one origin share storage.
const STORAGE_KEY = `ensemblery.key ${new URL("..", import.meta.url).pathname}`;

export const getApiKey = () => sessionStorage.getItem(STORAGE_KEY) ?? localStorage.getItem(STORAGE_KEY);

export function clearApiKey() {
  sessionStorage.removeItem(STORAGE_KEY);
  localStorage.removeItem(STORAGE_KEY);
}

export function storeApiKey(key, { remember }) {
  clearApiKey();
  (remember ? localStorage : sessionStorage).setItem(STORAGE_KEY, key);
}
