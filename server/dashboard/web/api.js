// Where figures come from: the server's API, or the answers inside a report file.

const PAGE_SIZE = 50;

/** @type {{created: number, most_trials: number, answers: Record<string, string>} | null} */
const snapshot = JSON.parse(byId('answers').textContent || 'null');

class TokenNeeded extends Error {}

/** @type {(route: string, query: Query) => Promise<Response>} */
async function readSnapshot(route, query) {
  const name = `${route}?${Object.keys(query).sort().map(key => `${key}=${query[key]}`).join('&')}`;
  const packed = snapshot && snapshot.answers[btoa(String.fromCharCode(...new TextEncoder().encode(name)))];
  if (!packed) throw new Error('This report does not hold what the address asks for.');
  const bytes = new Blob([Uint8Array.from(atob(packed), letter => letter.charCodeAt(0))]);
  return new Response(bytes.stream().pipeThrough(new DecompressionStream('deflate')));
}

/** @type {(query: Query) => string} */
function queryText(query) {
  const text = new URLSearchParams(Object.entries(query).map(([key, value]) => [key, String(value)])).toString();
  return text ? `?${text}` : '';
}

/** @type {(route: string, query: Query) => Promise<Response>} */
async function request(route, query) {
  if (snapshot) return readSnapshot(route, query);
  const token = sessionStorage.getItem('token');
  const response =
      await fetch(`api/${route}${queryText(query)}`, {
        headers: token ? {Authorization: `Bearer ${token}`} : {}
      }).catch(() => Promise.reject(new Error('The server does not answer. Check that `hone serve --http` runs.')));
  if (response.ok) return response;
  const {error} = await response.json().catch(() => ({error: `the server answered with status ${response.status}`}));
  throw response.status === 401 || (response.status === 403 && token) ?
      new TokenNeeded(token ? 'That is not the clients’ token.' : '') :
      new Error(error);
}

/** @type {(route: string, query?: Query) => Promise<any>} */
async function ask(route, query = {}) {
  return (await request(route, query)).json();
}

/** @type {(label: string, fileName: string, route: string, query?: Query) => HTMLElement} */
function downloadButton(label, fileName, route, query = {}) {
  return button(label, async () => {
    const address = URL.createObjectURL(await (await request(route, query)).blob());
    element('a', {href: address, download: fileName}).click();
    setTimeout(() => URL.revokeObjectURL(address), 60000);
  });
}

/** @type {(view: string, query?: Query) => string} */
function addressOf(view, query = {}) {
  return `#/${view}${queryText(query)}`;
}

/** @type {(id: number, lane: {cpu: string, threads: number}) => Query} */
function subject(id, {cpu, threads}) {
  return {id, cpu, threads};
}
