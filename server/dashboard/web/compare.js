// One model on two CPUs.

/** @typedef {{name: string, first: ModelTask, second: ModelTask, ratio: number | null}} LayerPair */

/**
 * By name, because the keys and positions of a layer differ between architectures.
 * @type {(first: ModelAnswer, second: ModelAnswer) => LayerPair[]}
 */
function pairLayers(first, second) {
  const unpaired = layersOf(second);
  return layersOf(first).flatMap(({name, task}) => {
    const index = unpaired.findIndex(other => other.name === name);
    if (index < 0) return [];
    const [other] = unpaired.splice(index, 1);
    return [{name, first: task, second: other.task, ratio: ratioOf(other.task.best_us, task.best_us)}];
  });
}

/** @type {(pair: LayerPair) => string} */
function algorithms({first, second}) {
  return [...new Set([first.algorithm || '–', second.algorithm || '–'])].join(' → ');
}

/** @type {(pair: LayerPair) => Child} */
function scheduleDifferences({first, second}) {
  if (!first.schedule || !second.schedule) return '–';
  const [a, b] = [first.schedule, second.schedule].map(
      text => Object.fromEntries(text.split(',').map(setting => setting.split('='))));
  const differing = Object.keys({...a, ...b}).filter(knob => a[knob] !== b[knob]);
  return differing.length === 0 ?
      remark('The same') :
      element('code', {}, differing.map(knob => `${knob}\u00a0${a[knob] || 0}→${b[knob] || 0}`).join(', '));
}

/** @type {(pairs: LayerPair[], first: Summary, second: Summary) => HTMLElement} */
function ratioChart(pairs, first, second) {
  const where = (/** @type {boolean} */ slower) =>
      pairs.map(({ratio}) => ratio !== null && ratio >= 1 === slower ? ratio : null);
  const bars = (/** @type {boolean} */ slower) => ({
    label: `${laneName(slower ? first : second)} is faster`,
    data: where(slower),
    base: 1,
    grouped: false,
    backgroundColor: colour(slower ? 'accent' : 'second'),
  });
  return chart(
      'Bars of each layer’s ratio of times. The table has the same figures.',
      () => layerBars(
          pairs.map(pair => pair.name), [bars(true), bars(false)],
          logAxis('Ratio of times (×)', [1, ...pairs.map(pair => pair.ratio || 1)]), times,
          index => location.assign(addressOf('task', subject(pairs[index].second.id, second)))));
}

/** @type {(pairs: LayerPair[], first: Summary, second: Summary) => HTMLElement} */
function pairTable(pairs, first, second) {
  /** @type {(side: 'first' | 'second', lane: Summary) => Column<LayerPair>} */
  const timeColumn = (side, lane) => ({
    title: laneName(lane),
    style: 'number',
    sort: pair => pair[side].best_us,
    show: pair => link(duration(pair[side].best_us), addressOf('task', subject(pair[side].id, lane))),
  });
  return table(
      'Layers',
      [
        numberColumn('No.', pair => pairs.indexOf(pair) + 1, whole),
        {
          title: 'Layer',
          style: 'long',
          sort: pair => pair.name,
          show: pair => box('', shortened(pair.name), remark(...breakable(pair.first.key)))
        },
        timeColumn('first', first),
        timeColumn('second', second),
        numberColumn('Ratio', pair => pair.ratio, times),
        {title: 'Algorithm', sort: algorithms, show: algorithms},
        {title: 'Knobs that differ', style: 'long', show: scheduleDifferences},
      ],
      pairs);
}

/** @type {() => Promise<Model[]>} */
async function comparableModels() {
  /** @type {Model[]} */
  const models = [];
  for (let offset = 0, total = 1; offset < total; offset += PAGE_SIZE) {
    /** @type {OverviewAnswer} */
    const page = await ask('overview', {offset});
    models.push(...page.models.filter(model => model.results.length > 1));
    total = page.total;
  }
  return models;
}

/** @type {(query: Query) => Promise<View>} */
async function compareView({id, cpu, threads = 1, other_cpu, other_threads = 1}) {
  const title = 'CPU against CPU';
  const models = await comparableModels();
  const model = models.find(candidate => id === undefined || candidate.id === Number(id));
  if (!model) {
    return {
      title,
      parts: [
        heading(title),
        card(
            'This needs a model that is tuned for two CPUs', [], command('hone tune model.tflite --cpu native,generic'))
      ]
    };
  }
  const find = (/** @type {unknown} */ name, /** @type {unknown} */ count) =>
      model.results.find(result => result.cpu === name && result.threads === Number(count));
  const first = find(cpu, threads) || model.results[0];
  const second = find(other_cpu, other_threads) || model.results.find(result => result !== first) || first;
  const address = (/** @type {Summary} */ a, /** @type {Summary} */ b) =>
      addressOf('compare', {...subject(model.id, a), other_cpu: b.cpu, other_threads: b.threads});
  const [one, other] = await Promise.all([first, second].map(result => ask('model', subject(model.id, result))));
  const pairs = pairLayers(one, other);
  const timed = pairs.filter(pair => pair.ratio !== null);
  const total = (/** @type {'first' | 'second'} */ side) =>
      timed.reduce((sum, pair) => sum + (pair[side].best_us || 0), 0);
  const list = pairTable(pairs, first, second);
  return {
    title: `${model.name}: ${laneName(first)} against ${laneName(second)}`,
    parts: [
      heading(
          title,
          chooser(
              'Model',
              models.map(
                  each => ({text: each.name, href: addressOf('compare', {id: each.id}), chosen: each === model}))),
          chooser(
              'CPU',
              model.results.map(
                  result => ({text: laneName(result), href: address(result, second), chosen: result === first}))),
          chooser(
              'Against',
              model.results.map(
                  result => ({text: laneName(result), href: address(first, result), chosen: result === second})))),
      box('figures',
          ...[first, second].map(result => figure(laneName(result), duration(result.latency_us), badgesOf(result))),
          figure(
              'Ratio', times(ratioOf(total('second'), total('first'))),
              `over the ${counted(timed.length, 'layer')} that both have timed`),
          figure(
              'Schedules that differ',
              `${whole(timed.filter(pair => pair.first.schedule !== pair.second.schedule).length)} of ${
                  whole(timed.length)}`,
              `layers, ${
                  whole(timed.filter(pair => pair.first.algorithm !== pair.second.algorithm).length)} by algorithm`)),
      card(`Time on ${laneName(second)} over time on ${laneName(first)}`, [], ratioChart(pairs, first, second)),
      card('Layers', [filterFor(list)], list),
    ],
  };
}
