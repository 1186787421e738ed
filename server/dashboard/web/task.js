// A task on a CPU.

// Slower trials are drawn at this height, so that the fast ones can be told apart.
const SLOWEST_SHOWN = 2;

/** @type {(trial: Trial) => string} */
function describeTrial({number, relative, outcome, created}) {
  return `Trial ${whole(number)}, ${moment(created)}: ${
      relative === null ? outcome : `${times(relative)} the default’s time`}`;
}

/** @type {(task: TaskAnswer) => Child[]} */
function trialChart({points, point_stride, best_us, default_us, trial_count}) {
  const where = (/** @type {(trial: Trial) => boolean} */ wanted) => points.filter(wanted).map(
      trial => (
          {x: trial.number, y: Math.min(trial.relative || SLOWEST_SHOWN, SLOWEST_SHOWN), label: describeTrial(trial)}));
  const sound = (/** @type {Trial} */ trial) => trial.outcome === 'ok' && !trial.stale;
  const best = ratioOf(best_us, default_us);
  return [
    chart(
        'Each trial’s time, in the order in which they ran. The trial table has the same figures.',
        () => scatter(
            [
              dots('Candidate', 'accent', where(trial => sound(trial) && trial.purpose === 'search')),
              dots(
                  'Retiming', 'second', where(trial => sound(trial) && trial.purpose !== 'search'),
                  {pointStyle: 'triangle'}),
              dots('Stale', 'plain', where(trial => trial.outcome === 'ok' && trial.stale)),
              dots('Failed', 'bad', where(trial => trial.outcome !== 'ok'), {pointStyle: 'crossRot', pointRadius: 5}),
              line(
                  'Best', 'good', best ? [{x: 0, y: best}, {x: trial_count, y: best}] : [],
                  {borderDash: [5, 4], borderWidth: 1.5})
            ],
            axis('Trial', {min: 0, max: trial_count, ticks: {precision: 0, maxRotation: 0, maxTicksLimit: 8}}),
            axis('Time (× the default’s)'))),
    remark(
        `Failures, and times over ${times(SLOWEST_SHOWN)}, are drawn at the top.`,
        point_stride > 1 ? ` One trial in ${whole(point_stride)} is drawn; the table has all.` : null),
  ];
}

/** @type {(trials: Trial[]) => Child[]} */
function predictionChart(trials) {
  const pairs = trials.flatMap(
      trial => trial.predicted && trial.relative ?
          [{x: trial.predicted, y: trial.relative, label: describeTrial(trial)}] :
          []);
  if (pairs.length === 0)
    return [remark(
        'The cost model has chosen none of these trials yet. It starts once it has a few dozen to learn from.')];
  const errors = pairs.map(({x, y}) => Math.abs(x / y - 1)).sort((a, b) => a - b);
  const shown = pairs.map(({x, y, label}) => ({x: Math.min(x, SLOWEST_SHOWN), y: Math.min(y, SLOWEST_SHOWN), label}));
  const values = shown.flatMap(({x, y}) => [x, y]);
  const diagonal = [Math.min(...values), Math.max(...values)].map(x => ({x, y: x}));
  return [
    chart(
        'Measured against predicted time.',
        () => scatter(
            [dots('Candidate', 'accent', shown), line('As predicted', 'quiet', diagonal, {borderWidth: 1})],
            axis('Predicted (× the default’s time)'), axis('Measured (× the default’s time)'))),
    remark(`The median error of ${counted(pairs.length, 'prediction')} is ${percent(errors[errors.length >> 1], 1)}.`),
  ];
}

/** @type {(schedule: string) => HTMLElement} */
function knobs(schedule) {
  return element('code', {}, schedule.split(',').join(', '));
}

/** @type {(failures: TaskAnswer['failures']) => Child} */
function failureTable(failures) {
  if (failures.length === 0) return remark('No trial has failed.');
  const examples = (/** @type {TaskAnswer['failures'][0]} */ kind) =>
      box('', ...kind.examples.flatMap(({message, schedule}) => [element('p', {}, message), remark(knobs(schedule))]));
  return table(
      'Failures',
      [
        {title: 'Kind', show: kind => badge(kind.outcome, 'bad')},
        {title: 'Trials', style: 'number', show: kind => whole(kind.count)},
        {title: 'Latest messages', style: 'long', show: examples}
      ],
      failures);
}

/** @type {(query: Query) => HTMLElement} */
function assembly(query) {
  const text = element('pre', {'tabindex': 0, 'aria-label': 'Assembly'}, 'Compiling…');
  const details = element('details', {}, element('summary', {}, 'Generated assembly'), text);
  details.addEventListener('toggle', async () => {
    text.textContent = await request('assembly', query).then(response => response.text(), error => error.message);
  }, {once: true});
  return details;
}

/** @type {(query: Query, offset: number, holder: HTMLElement) => Promise<void>} */
async function showTrials(query, offset, holder) {
  /** @type {TrialsAnswer} */
  const page = await ask('trials', {...query, offset});
  /** @type {Column<Trial>[]} */
  const columns = [
    {title: 'Trial', style: 'number', show: trial => whole(trial.number)},
    {title: 'When', style: 'number', show: trial => moment(trial.created)},
    {title: 'Purpose', show: trial => box('badges', trial.purpose, trial.stale ? badge('stale', 'bad') : null)},
    {
      title: 'Time',
      style: 'number',
      show: trial => trial.outcome === 'ok' ? duration(trial.median_us) : badge(trial.outcome, 'bad')
    },
    {title: 'Of default', style: 'number', show: trial => times(trial.relative)},
    {title: 'Predicted', style: 'number', show: trial => times(trial.predicted)},
    {title: 'Measured on', show: trial => trial.measured_on},
    {title: 'Schedule', style: 'long', show: trial => knobs(trial.schedule)},
  ];
  const reachable = snapshot ? snapshot.most_trials : page.total;
  keepingFocus(
      () => holder.replaceChildren(
          box('stack', pager(page, 'trial', to => showTrials(query, to, holder), reachable),
              reachable < page.total ? remark(`A report lists the newest ${whole(reachable)}.`) : null,
              table('Trials', columns, page.trials))));
}

/** @type {(query: Query) => Promise<View>} */
async function taskView({id, cpu, threads = 1}) {
  const query = {id, cpu, threads};
  const trials = box('');
  /** @type {[TaskAnswer, void]} */
  const [task] = await Promise.all([ask('task', query), showTrials(query, 0, trials)]);
  const users = task.models.flatMap(
      (model, index) => [index > 0 ? ', ' : ' In ', link(model.name, addressOf('model', subject(model.id, task)))]);
  const csv =
      downloadButton('CSV', 'trials.csv', 'trials.csv', snapshot ? {...query, limit: snapshot.most_trials} : query);
  const tried = task.trial_count > 0;
  return {
    title: `${task.key} on ${laneName(task)}`,
    parts: [
      box('', heading(task.key), element('p', {}, `For ${laneName(task)}.`, ...users)),
      box('figures',
          figure(
              'Best time', duration(task.best_us), sourceBadges(task),
              task.source === 'stand-in' ? `measured on ${task.measured_on}` : null),
          figure(
              'Gain over the default', gainText(ratioOf(task.default_us, task.best_us), task.spread),
              task.default_us ? `from ${duration(task.default_us)}` : null),
          figure(
              'Of the dot-product peak', percent(task.peak_share),
              `for ${threeDigits(task.macs / 1e6)} million multiply-adds`),
          figure('Trials', whole(task.trial_count), 'with retimings')),
      tried ? box('halves', card('Every trial', [], ...trialChart(task)),
                  card('Predicted against measured', [], ...predictionChart(task.points))) :
              card(
                  'The log has no trials of this task', [],
                  command(`hone tune MODEL --cpu ${task.cpu} --threads ${task.threads}`)),
      card(
          task.schedule ? 'The best schedule' : 'The default schedule', [],
          element('ul', {}, ...task.words.map(sentence => element('li', {}, sentence))),
          task.schedule ? remark(knobs(task.schedule)) : null, assembly(query)),
      tried ? card('Failures', [], failureTable(task.failures)) : null,
      tried ? card('Trials, newest first', [csv], trials) : null,
    ],
  };
}
