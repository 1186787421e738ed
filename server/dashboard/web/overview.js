// Models by CPU.

/** @type {(result: Summary) => HTMLElement} */
function badgesOf({basis, built, cpu, stand_in_task_count, stale_task_count, measured_on}) {
  const elsewhere = new Set(stand_in_task_count > 0 ? measured_on : []);
  if (built && basis === 'measured') elsewhere.add(built.measured_on);
  elsewhere.delete(cpu);
  return box(
      'badges',
      basis === 'measured' ? badge('whole model', 'good') : badge(basis === 'sum' ? 'sum of tasks' : 'not timed'),
      elsewhere.size > 0 ? badge(`stand-in: ${[...elsewhere].join(', ')}`, 'warn') : null,
      stale_task_count > 0 ? badge(`${whole(stale_task_count)} stale`, 'bad') : null);
}

/** @type {(result: Summary) => Child} */
function changeSinceLastTuning({basis, built}) {
  if (!built || basis !== 'measured' || built.history.length < 2) return null;
  const [before, now] = built.history.slice(-2);
  const change = now.tuned_us / before.tuned_us - 1;
  return remark(
      `${percent(Math.abs(change), 1)} ${change < 0 ? 'less' : 'more'} time than on ${moment(before.created)}`);
}

/** @type {(model: Model, result: Summary | undefined) => Child} */
function resultCell(model, result) {
  if (!result) return '–';
  const partial = result.basis === 'sum' && result.tuned_task_count < result.task_count;
  return box(
      'result',
      link(`${partial ? 'over ' : ''}${duration(result.latency_us)}`, addressOf('model', subject(model.id, result))),
      remark(result.runs_per_second ? `${threeDigits(result.runs_per_second)} runs a second` : 'Not timed as a whole'),
      changeSinceLastTuning(result), remark(`Gain over the default: ${gainText(result.gain, result.spread)}`),
      remark(`${percent(result.tuned_task_count / result.task_count)} of ${counted(result.task_count, 'task')} tuned`),
      badgesOf(result));
}

/** @type {() => HTMLElement} */
function keyToBadges() {
  /** @type {[HTMLElement, string][]} */
  const meanings = [
    [
      badge('whole model', 'good'),
      'The built model was timed with today’s schedules, in alternation with the default build.'
    ],
    [badge('sum of tasks'), 'Tuned layers only, each timed alone. Other operators are left out.'],
    [badge('stand-in', 'warn'), 'Code for this CPU was measured on another kind. The real one will differ.'],
    [
      badge('stale', 'bad'),
      'Schedules from another version of the code generator. They still build; tuning again may gain more.'
    ],
  ];
  return element(
      'dl', {class: 'key'},
      ...meanings.flatMap(([term, meaning]) => [element('dt', {}, term), element('dd', {}, meaning)]));
}

/** @type {() => HTMLElement} */
function noModels() {
  return card(
      'No model has been tuned yet', [],
      element('p', {}, snapshot ? 'Tune one, and write the report again:' : 'Start a worker, and submit one:'),
      command(
          snapshot ? 'hone tune model.tflite' :
                     'hone worker --server HOST:PORT &\nhone tune model.tflite --server HOST:PORT'),
      remark('Schedules from `hone log import` name no model. They appear once it has been tuned with --trials 0.'));
}

/** @type {(query: Query) => Promise<View>} */
async function overviewView({offset = 0}) {
  /** @type {OverviewAnswer} */
  const answer = await ask('overview', {offset});
  if (answer.total === 0) return {title: 'Models', shows: answer, parts: [heading('Models by CPU'), noModels()]};
  const lanes = [...new Set(answer.models.flatMap(model => model.results.map(laneName)))].sort();
  /** @type {Column<Model>[]} */
  const columns = [
    {
      title: 'Model',
      style: 'long',
      show: model => box('', element('strong', {}, model.name), remark(`${model.inputs} · ${model.sha256.slice(0, 8)}`))
    },
    ...lanes.map(title => ({
                   title,
                   show: (/** @type {Model} */ model) =>
                       resultCell(model, model.results.find(result => laneName(result) === title))
                 })),
  ];
  return {
    title: 'Models',
    shows: answer,
    parts: [
      heading('Models by CPU'),
      card(
          'Latency and throughput', [downloadButton('CSV', 'overview.csv', 'overview.csv')],
          table('Models', columns, answer.models),
          pager(answer, 'model', to => location.assign(addressOf('', {offset: to})))),
      card('How each was measured', [], keyToBadges()),
    ],
  };
}
