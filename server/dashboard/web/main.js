// Shows the view that the address names, and keeps it up to date.

const REFRESH_MS = 2000;

/** @type {Map<string, (query: Query) => Promise<View>>} */
const VIEWS = new Map([
  ['', overviewView], ['model', modelView], ['task', taskView], ['compare', compareView], ['capacity', capacityView],
  ['farm', farmView]
]);

// Counts the calls of show, so that a slow answer cannot replace a later view.
let turn = 0;
let shown = '';

/** @type {(message: string) => View} */
function tokenView(message) {
  const input =
      element('input', {type: 'password', required: '', pattern: '\\s*[!-~]+\\s*', autocomplete: 'current-password'});
  const form = element(
      'form', {class: 'row'}, element('input', {hidden: '', autocomplete: 'username', value: 'hone'}),
      element('label', {}, 'Token', input), element('button', {}, 'Show the dashboard'));
  form.addEventListener('submit', event => {
    event.preventDefault();
    sessionStorage.setItem('token', input.value.trim());
    show();
  });
  const help = remark(
      message ||
      'Paste the contents of the file that the server has as --token-file. It is kept until this tab closes.');
  return {title: 'Token', parts: [heading('This server needs a token'), card('Access', [], form, help)]};
}

/** @type {(error: Error) => View} */
function errorView(error) {
  if (error instanceof TokenNeeded) return tokenView(error.message);
  return {
    title: 'Not shown',
    parts: [
      heading('This view cannot be shown'),
      card('Why', [], element('p', {}, error.message), link('Go to the models', '#/'))
    ]
  };
}

/** @type {(name: string, view: View) => void} */
function present(name, view) {
  document.title = `${view.title} · hone`;
  for (const tab of document.querySelectorAll('nav a')) {
    const current =
        tab.getAttribute('data-view') === (['farm', 'compare', 'capacity'].includes(name) ? name : 'overview');
    if (current) tab.setAttribute('aria-current', 'page');
    if (!current) tab.removeAttribute('aria-current');
  }
  byId('view').replaceChildren(...view.parts.flatMap(part => part ?? []));
  byId('view').dataset.address = location.hash;
  drawCharts();
  if (turn === 1) performance.mark('shown');
}

/** @type {(refreshing?: boolean) => Promise<void>} */
async function show(refreshing = false) {
  const ours = ++turn;
  const [, name, parameters] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) || ['', '', ''];
  const make = VIEWS.get(name) || (() => Promise.reject(new Error('There is no view at this address.')));
  const made =
      await make(Object.fromEntries(new URLSearchParams(parameters))).catch((/** @type {Error} */ error) => error);
  if (ours !== turn) return;
  const again = () => setTimeout(() => ours === turn && (document.hidden ? again() : show(true)), REFRESH_MS);
  if (refreshing && made instanceof Error && !(made instanceof TokenNeeded)) {
    say(`Not up to date. ${made.message}`);
    again();
    return;
  }
  const view = made instanceof Error ? errorView(made) : made;
  const follows = !snapshot && view.shows !== undefined;
  const contents = JSON.stringify(view.shows);
  if (!refreshing || contents !== shown) keepingFocus(() => present(name, view));
  shown = contents;
  say(snapshot ? `Report of ${moment(snapshot.created)}` : follows ? 'Live' : '');
  if (follows) again();
}

/** @type {(dark: boolean) => void} */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? 'dark' : 'light';
  byId('theme').textContent = dark ? 'Light' : 'Dark';
  drawCharts();
}

const prefersDark = matchMedia('(prefers-color-scheme: dark)');
prefersDark.addEventListener('change', () => setTheme(prefersDark.matches));
setTheme(prefersDark.matches);
byId('theme').addEventListener('click', () => setTheme(document.documentElement.dataset.theme !== 'dark'));

addEventListener('hashchange', async () => {
  const choosing = document.activeElement instanceof HTMLSelectElement;
  await show();
  if (choosing) return;
  byId('view').focus({preventScroll: true});
  scrollTo(0, 0);
});
show();
