// A model on a CPU.

/** @type {(answer: ModelAnswer) => {name: string, task: ModelTask}[]} */
function layersOf({layers, tasks}) {
  const byTask = new Map(tasks.map(task => [task.id, task]));
  return layers.map(({name, task}) => ({name, task: /** @type {ModelTask} */ (byTask.get(task))}));
}

/** @type {(task: TaskFigures) => HTMLElement} */
function sourceBadges({source, stale}) {
  return box(
      'badges',
      badge(
          source,
          source === 'tuned'        ? 'good' :
              source === 'stand-in' ? 'warn' :
                                      ''),
      stale ? badge('stale', 'bad') : null);
}

/** @type {(answer: ModelAnswer) => HTMLElement} */
function modelFigures({summary, tasks}) {
  const busy = tasks.reduce((sum, task) => sum + (task.peak_share || 0) * (task.best_us || 0) * task.count, 0);
  const {built} = summary;
  return box(
      'figures',
      figure(
          summary.basis === 'measured' ? 'One inference' : 'Sum of tasks', duration(summary.latency_us),
          badgesOf(summary),
          built && !built.current ? `${duration(built.tuned_us)} as a whole, with earlier schedules` : null),
      figure(
          'Gain over the default', gainText(summary.gain, summary.spread),
          summary.gain && summary.latency_us ? `from ${duration(summary.latency_us * summary.gain)}` : null),
      figure(
          'Tuned layers', duration(summary.sum_best_us || null),
          `at ${percent(ratioOf(busy, summary.sum_best_us))} of the dot-product peak`),
      figure(
          'Tasks tuned', `${whole(summary.tuned_task_count)} of ${whole(summary.task_count)}`,
          `in ${counted(tasks.reduce((sum, task) => sum + task.trials, 0), 'trial')}`));
}

/** @type {(answer: ModelAnswer) => HTMLElement} */
function layerChart(answer) {
  const layers = layersOf(answer);
  return chart(
      'Bars of each layer’s default and best time. The task table has the same figures.',
      () => layerBars(
          layers.map(layer => layer.name),
          [
            {label: 'Default', data: layers.map(layer => layer.task.default_us), backgroundColor: colour('plain')},
            {label: 'Best', data: layers.map(layer => layer.task.best_us), backgroundColor: colour('accent')}
          ],
          axis('Time (µs)'), duration,
          index => location.assign(addressOf('task', subject(layers[index].task.id, answer.summary)))));
}

/** @type {(tasks: ModelTask[]) => Child[]} */
function roofline(tasks) {
  const points = tasks.flatMap(({op, key, multiplies, bytes, best_us}) => {
    const y = multiplies / 1000 / (best_us || NaN);
    return y ? [{op, x: multiplies / bytes, y, label: `${key}: ${threeDigits(y)} GMAC/s`}] : [];
  });
  const measured = Math.max(...tasks.map(task => task.peak_macs_per_second || 0)) / 1e9;
  // Winograd and short sums beat the peak, and so may any task if the peak was measured on a busy machine.
  const peak = measured && Math.max(measured, ...points.map(({y}) => y));
  const bandwidth = Math.max(...points.map(({x, y}) => y / x));
  const left = Math.min(...points.map(({x}) => x), peak ? peak / bandwidth : Infinity) / 1.5;
  const right = Math.max(...points.map(({x}) => x), peak / bandwidth) * 1.5;
  const roof = peak ? [{x: left, y: left * bandwidth}, {x: peak / bandwidth, y: peak}, {x: right, y: peak}] : [];
  const of = (/** @type {string} */ op) => points.filter(point => point.op === op);
  return [
    chart(
        'Each task’s speed against its multiply-adds for a byte. The task table has its share of the peak.',
        () => scatter(
            [
              dots('conv2d', 'accent', of('conv2d')),
              dots('depthwise', 'second', of('depthwise'), {pointStyle: 'triangle', pointRadius: 4.5}),
              dots('dense', 'good', of('dense'), {pointStyle: 'rect', pointRadius: 4.5}),
              ...['matmul', 'attention'].filter(op => of(op).length).map(op => dots(op, 'second', of(op), {
                                                                           pointStyle: op === 'matmul' ? 'rectRot' :
                                                                                                         'rectRounded',
                                                                           pointRadius: 4.5
                                                                         })),
              line('Roof', 'quiet', roof)
            ],
            logAxis('Multiply-adds for each byte moved (MAC/B)', [left, right]),
            logAxis('Speed (GMAC/s)', [...points, ...roof].map(({y}) => y)))),
    remark(
        peak ? `The roof is the ${peak > measured ? 'fastest task’s' : 'measured peak of'} ${
                   threeDigits(
                       peak)} GMAC/s, and the ${threeDigits(bandwidth)} GB/s of the task that moves data fastest.` :
               'The log has no peak for this CPU, so there is no roof.'),
  ];
}

/**
 * Gains that stopped early, or that are lost in the rest of the model, promise nothing.
 * @type {(answer: ModelAnswer) => string}
 */
function outlook({curve, summary}) {
  const {trials, us} = curve[curve.length - 1];
  if (trials === 0) return 'No candidate has been tried yet.';
  const gainSince = (/** @type {number} */ part) => {
    const then = curve.filter(point => point.trials <= trials * part).pop() || curve[0];
    return (then.us - us) / Math.max(then.us, summary.latency_us || 0);
  };
  const isStillGaining = gainSince(1 / 2) >= 0.02 && gainSince(3 / 4) >= 0.01;
  return `The second half of the trials gained ${percent(gainSince(1 / 2), 1)}, and the last quarter ${
      percent(
          gainSince(3 / 4),
          1)}. ${isStillGaining ? 'More tuning is likely to pay.' : 'As many again are unlikely to gain much.'}`;
}

/** @type {(answer: ModelAnswer) => Child[]} */
function tuningCurve(answer) {
  const {curve} = answer;
  const points =
      curve.map(({trials, us}) => ({x: trials, y: us, label: `${duration(us)} after ${counted(trials, 'trial')}`}));
  return [
    chart(
        'The sum of the task times against the trials so far.',
        () => scatter(
            [line('Sum of tasks', 'accent', points, {stepped: true, pointHitRadius: 8})], axis('Trials', {
              min: 0,
              max: points[points.length - 1].x || 1,
              ticks: {precision: 0, maxRotation: 0, maxTicksLimit: 8}
            }),
            axis('Sum of task times (µs)'))),
    remark(outlook(answer)),
  ];
}

/** @type {(answer: ModelAnswer) => HTMLElement} */
function taskTable(answer) {
  const {summary} = answer;
  const layers = layersOf(answer);
  const namesOf = (/** @type {ModelTask} */ task) =>
      layers.filter(layer => layer.task === task).map(layer => shortened(layer.name)).join(', ');
  /** @type {Column<ModelTask>[]} */
  const columns = [
    {
      title: 'Task',
      style: 'long',
      sort: task => task.key,
      show: task =>
          box('', element('a', {href: addressOf('task', subject(task.id, summary))}, ...breakable(task.key)),
              remark(namesOf(task)))
    },
    {title: 'Algorithm', sort: task => task.algorithm, show: task => task.algorithm || '–'},
    numberColumn('Uses', task => task.count, whole),
    numberColumn('Trials', task => task.trials, whole),
    numberColumn('Default', task => task.default_us, duration),
    numberColumn('Best', task => task.best_us, duration),
    {
      title: 'Gain',
      style: 'number',
      sort: task => ratioOf(task.default_us, task.best_us),
      show: task => gainText(ratioOf(task.default_us, task.best_us), task.spread)
    },
    numberColumn(
        'Of time', task => ratioOf((task.best_us || 0) * task.count, summary.sum_best_us), share => percent(share, 1)),
    numberColumn('Of peak', task => task.peak_share, percent),
    {title: 'Source', sort: task => task.source, show: sourceBadges},
  ];
  return table('Tasks', columns, answer.tasks);
}

/** @type {(answer: ModelAnswer) => Child} */
function builtLayersCard({built_layers: layers, summary}) {
  if (layers.length === 0) return null;
  const places = new Map(layers.map((layer, index) => [layer, index + 1]));
  /** @type {Column<BuiltLayer>[]} */
  const columns = [
    numberColumn('No.', layer => places.get(layer) || null, whole),
    {
      title: 'Layer',
      style: 'long',
      sort: layer => layer.name,
      show: layer => box('', shortened(layer.name), remark(...breakable(layer.kernel)))
    },
    {title: 'Algorithm', sort: layer => layer.algorithm || null, show: layer => layer.algorithm || 'Not a task'},
    numberColumn('Time', layer => layer.us, duration),
    numberColumn('Share', layer => layer.share, share => percent(share, 1)),
  ];
  const elsewhere = layers.reduce((sum, layer) => sum + (layer.algorithm ? 0 : layer.share), 0);
  return card(
      'The built model', [],
      remark(`${percent(elsewhere)} of its time is in layers that are not tasks.${
          summary.basis === 'measured' ? '' : ' It was timed with earlier schedules.'}`),
      table('Built layers', columns, layers));
}

/** @type {(query: Query) => Promise<View>} */
async function modelView({id, cpu, threads = 1}) {
  /** @type {ModelAnswer} */
  const answer = await ask('model', {id, cpu, threads});
  const {model, summary} = answer;
  const query = subject(model.id, summary);
  const lanes = model.results.map(result => ({
                                    text: laneName(result),
                                    href: addressOf('model', subject(model.id, result)),
                                    chosen: laneName(result) === laneName(summary)
                                  }));
  const tasks = taskTable(answer);
  const timed = summary.tuned_task_count > 0;
  return {
    title: `${model.name} on ${laneName(summary)}`,
    parts: [
      heading(
          model.name, chooser('CPU', lanes), lanes.length > 1 ? link('Compare', addressOf('compare', query)) : null),
      modelFigures(answer),
      summary.tuned_task_count < summary.task_count ?
          card('Some tasks have not been timed', [], command(answer.tune_command)) :
          null,
      timed ? card('Time for each layer', [], layerChart(answer)) : null,
      timed ? box('halves', card('Roofline', [], ...roofline(answer.tasks)),
                  card('Tuning curve', [], ...tuningCurve(answer))) :
              null,
      card(
          'Build it', [downloadButton('Download the lock file', answer.lock_file, 'lock', query)],
          command(answer.build_command),
          remark(`These schedules are for the input shapes ${
              model.inputs}. Add --dim or --shape where the file leaves them open.`)),
      card('Tasks', [filterFor(tasks), downloadButton('CSV', 'layers.csv', 'layers.csv', query)], tasks),
      builtLayersCard(answer),
    ],
  };
}
