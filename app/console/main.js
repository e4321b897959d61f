// Application root: maps the route to a view, and shows the API key prompt after a 401.

import { ErrorAlert, NotFound } from "./components/feedback.js";
import { KeyPrompt } from "./components/key-prompt.js";
import { Navigation } from "./components/navigation.js";
import { UNAUTHORIZED_EVENT } from "./lib/api.js";
import { clearApiKey } from "./lib/api-key.js";
import { html, render, useEffect, useErrorBoundary, useLayoutEffect, useRef, useState } from "./lib/preact.js";
import { routes, useRoute } from "./lib/routes.js";
import { CompareView } from "./views/compare.js";
import { DatasetView } from "./views/datasets/dataset.js";
import { DatasetsView } from "./views/datasets/datasets.js";
import { HomeView } from "./views/home.js";
import { JobView } from "./views/job.js";
import { JobsView } from "./views/jobs.js";
import { ModelView } from "./views/model/model.js";
import { ModelsView } from "./views/models.js";
import { TrainView } from "./views/train/train.js";

// [list view, detail view] for each section. The detail view needs an id.
const VIEWS_BY_SECTION = new Map([
  ["home", [HomeView]],
  ["data", [DatasetsView, DatasetView]],
  ["train", [TrainView]],
  ["jobs", [JobsView, JobView]],
  ["models", [ModelsView, ModelView]],
  ["compare", [CompareView, CompareView]],
]);

const UnknownRouteView = () => html`
  <${NotFound} title="This page does not exist." description="The URL may be incomplete."
    parent=${{ name: "Home", href: routes.home() }} />`;

function ErrorBoundary({ children }) {
  const [error, retry] = useErrorBoundary((thrownError) => reportError(thrownError));
  if (!error) return children;
  return html`<${ErrorAlert} error=${{ message: `This page failed to render: ${error.message}` }} onRetry=${retry} />`;
}

function Console() {
  const { segments, query, navigationCount } = useRoute();
  const [section = "home", id, tab = ""] = segments;
  const [needsKey, setNeedsKey] = useState(false);
  const mainRef = useRef();
  // A tab change keeps the view mounted. Views without an id, such as a form, remount on every navigation.
  const viewKey = `${section}/${id ?? navigationCount}`;

  useLayoutEffect(() => addEventListener(UNAUTHORIZED_EVENT, () => setNeedsKey(true)), []);
  useEffect(() => {
    if (navigationCount === 0 || needsKey) return;
    scrollTo(0, 0);
    mainRef.current.focus({ preventScroll: true });
  }, [viewKey]);

  function signOut() {
    clearApiKey();
    location.reload();
  }
  const View = VIEWS_BY_SECTION.get(section)?.[id === undefined ? 0 : 1] ?? UnknownRouteView;
  return html`
    <button type="button" class="skip-link" onClick=${() => mainRef.current.focus()}>Skip to content</button>
    <${Navigation} section=${section} onSignOut=${signOut} />
    <main ref=${mainRef} tabindex="-1" class="stack">
      ${needsKey
        ? html`<${KeyPrompt} onAccepted=${() => setNeedsKey(false)} />`
        : html`<${ErrorBoundary} key=${viewKey}><${View} id=${id} tab=${tab} query=${query} /><//>`}
    </main>`;
}

render(html`<${Console} />`, document.getElementById("console"));
