import { BASE_URL } from "../lib/api.js";
import { getApiKey } from "../lib/api-key.js";
import { humanizeName } from "../lib/format.js";
import { html, useLayoutEffect, useState } from "../lib/preact.js";
import { routes } from "../lib/routes.js";
import { Icon } from "./icon.js";

const SECTION_ROUTES = {
  home: routes.home,
  data: routes.datasets,
  train: routes.train,
  jobs: routes.jobs,
  models: routes.models,
  compare: routes.compare,
};
const THEMES = ["system", "light", "dark"];
const THEME_STORAGE_KEY = "ensemblery.theme";

function ThemeButton() {
  const [theme, setTheme] = useState(localStorage.getItem(THEME_STORAGE_KEY) ?? "system");
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
  }, [theme]);
  function cycleTheme() {
    const nextTheme = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length];
    localStorage.setItem(THEME_STORAGE_KEY, nextTheme);
    setTheme(nextTheme);
  }
  return html`
    <button type="button" onClick=${cycleTheme}>
      <${Icon} name="theme" /><span>${humanizeName(theme)} theme</span>
    </button>`;
}

export const Navigation = ({ section, onSignOut }) => html`
  <header class="sidebar">
    <a class="brand" href=${routes.home()}>
      <img src=${new URL("../icon.svg", import.meta.url).href} alt="" />Ensemblery
    </a>
    <nav aria-label="Main">
      ${Object.entries(SECTION_ROUTES).map(([name, getRoute]) => html`
        <a href=${getRoute()} aria-current=${name === section ? "page" : null}>
          <${Icon} name=${name} />${humanizeName(name)}
        </a>`)}
    </nav>
    <div class="sidebar-footer">
      <a href=${new URL("docs", BASE_URL).href}><${Icon} name="code" /><span>API reference</span></a>
      <${ThemeButton} />
      ${getApiKey() && html`
        <button type="button" onClick=${onSignOut}><${Icon} name="key" /><span>Clear API key</span></button>`}
    </div>
  </header>`;
