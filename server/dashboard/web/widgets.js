// The parts that views are made of. Text only ever enters the page as text nodes, so no name can become markup.

/** @type {(id: string) => HTMLElement} */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @type {<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, attributes?: Query, ...children: Child[]) =>
 *     HTMLElementTagNameMap[Tag]}
 */
const element = (tag, attributes = {}, ...children) => {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  for (const child of children) {
    if (child !== null) made.append(child);
  }
  return made;
};

/** @type {(style: string, ...children: Child[]) => HTMLElement} */
function box(style, ...children) {
  return element('div', {class: style}, ...children);
}

/** @type {(...children: Child[]) => HTMLElement} */
function remark(...children) {
  return element('p', {class: 'quiet'}, ...children);
}

/**
 * Lets a line end after each slash.
 * @type {(key: string) => Child[]}
 */
function breakable(key) {
  return key.split(/(?<=\/)/).flatMap(part => [part, element('wbr')]);
}

/** @type {(text: string, href: string) => HTMLElement} */
function link(text, href) {
  return element('a', {href}, text);
}

/** @type {(message: string) => void} */
function say(message) {
  byId('status').textContent = message;
}

/** @type {(label: string, act: () => unknown) => HTMLButtonElement} */
function button(label, act) {
  const made = element('button', {type: 'button'}, label);
  made.addEventListener('click', () => Promise.resolve(act()).catch(error => say(error.message)));
  return made;
}

/** @type {(text: string, tone?: string) => HTMLElement} */
function badge(text, tone = '') {
  return element('span', {class: `badge ${tone}`}, text);
}

/** @type {(title: string, ...controls: Child[]) => HTMLElement} */
function heading(title, ...controls) {
  return box('row', element('h1', {class: 'fill'}, ...breakable(title)), ...controls);
}

/** @type {(title: string, controls: Child[], ...children: Child[]) => HTMLElement} */
function card(title, controls, ...children) {
  return element(
      'section', {'class': 'card', 'aria-label': title}, box('row', element('h2', {class: 'fill'}, title), ...controls),
      ...children);
}

/** @type {(title: string, value: string, ...notes: Child[]) => HTMLElement} */
function figure(title, value, ...notes) {
  return element(
      'section', {'class': 'card', 'aria-label': title}, remark(title), box('big', value), box('quiet', ...notes));
}

/** @type {(text: string) => HTMLElement} */
function command(text) {
  const shown = element('pre', {class: 'command fill'}, text);
  return box('row', shown, button('Copy', async () => {
               getSelection()?.selectAllChildren(shown);
               // The clipboard is closed to a page that came without TLS.
               const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
               say(copied ? 'Copied.' : 'The command is selected; copy it with the keyboard.');
             }));
}

/** @type {(label: string, options: {text: string, href: string, chosen: boolean}[]) => HTMLElement} */
function chooser(label, options) {
  const select =
      element('select', {}, ...options.map(({text, href, chosen}) => new Option(text, href, chosen, chosen)));
  select.addEventListener('change', () => location.assign(select.value));
  return element('label', {}, label, select);
}

/** @type {(page: Paged, noun: string, go: (offset: number) => unknown, reachable?: number) => Child} */
function pager({total, offset, limit}, noun, go, reachable = total) {
  if (total <= limit && offset === 0) return null;
  const previous = button('Previous', () => go(Math.max(offset - limit, 0)));
  const next = button('Next', () => go(offset + limit));
  previous.disabled = offset === 0;
  next.disabled = offset + limit >= Math.min(total, reachable);
  return box(
      'row', previous, next,
      remark(`${whole(Math.min(offset + 1, total))} to ${whole(Math.min(offset + limit, total))} of ${
          counted(total, noun)}`));
}

/**
 * Columns with `sort` get a button that sorts by them. Rows without the figure go last.
 * @type {<Row>(label: string, columns: Column<Row>[], rows: Row[]) => HTMLElement}
 */
const table = (label, columns, rows) => {
  const lines = new Map(rows.map(
      row => [row, element('tr', {}, ...columns.map(({show,
                                                      style}) => element('td', {class: style || ''}, show(row))))]));
  const body = element('tbody', {}, ...lines.values());
  const heads = columns.map(({title, sort, style}) => {
    const head = element('th', {scope: 'col', class: style === 'number' ? style : ''});
    head.append(!sort ? title : button(title, () => {
      const before = head.getAttribute('aria-sort');
      const descending = before ? before === 'ascending' : style === 'number';
      for (const other of heads) other.removeAttribute('aria-sort');
      head.setAttribute('aria-sort', descending ? 'descending' : 'ascending');
      const sorted = [...lines].sort(([a], [b]) => {
        const [x, y] = [sort(a), sort(b)];
        if (x === null || y === null) return Number(x === null) - Number(y === null);
        return (Number(x > y) - Number(x < y)) * (descending ? -1 : 1);
      });
      body.append(...sorted.map(([, line]) => line));
    }));
    return head;
  });
  return element(
      'div', {'class': 'scroll', 'role': 'region', 'aria-label': `${label}, table`, 'tabindex': 0},
      element('table', {}, element('thead', {}, element('tr', {}, ...heads)), body));
};

/** @type {<Row>(title: string, value: (row: Row) => number | null, format: (value: any) => string) => Column<Row>} */
const numberColumn = (title, value, format) => ({title, show: row => format(value(row)), sort: value, style: 'number'});

/**
 * Hides the rows of `list` that lack any of the words typed.
 * @type {(list: HTMLElement) => HTMLElement}
 */
function filterFor(list) {
  const input = element('input', {'type': 'search', 'placeholder': 'Filter', 'aria-label': 'Filter'});
  input.addEventListener('input', () => {
    const words = input.value.toLowerCase().split(/\s+/);
    const rows = [...list.querySelectorAll('tbody')].flatMap(body => [...body.rows]);
    for (const row of rows) row.hidden = !words.every(word => (row.textContent || '').toLowerCase().includes(word));
    say(`${whole(rows.filter(row => !row.hidden).length)} of ${counted(rows.length, 'row')} shown.`);
  });
  return input;
}

/**
 * Replacing a part of the page would drop the keyboard's place in it, and scroll its tables back.
 * @type {(replace: () => void) => void}
 */
function keepingFocus(replace) {
  const controls = () => [.../** @type {NodeListOf<HTMLElement>} */ (
      byId('view').querySelectorAll('a, button, input, select, [tabindex]'))];
  const before = controls();
  const focused = before.findIndex(control => control === document.activeElement);
  const scrolled = before.map(control => control.scrollLeft);
  replace();
  const after = controls();
  if (after.length === before.length)
    after.forEach((control, index) => control.scrollTo(scrolled[index], control.scrollTop));
  after[focused]?.focus({preventScroll: true});
}
