// A model under load: how each machine should run it, and at what cost.

const CPU_TONES = ['accent', 'second', 'good', 'warn', 'bad', 'quiet'];
const CPU_SHAPES = ['circle', 'triangle', 'rect', 'rectRot', 'crossRot'];
const MOST_COST_BARS = 20;

/** @type {(load: Load) => string} */
function settingText({instances, threads, batch}) {
  return `${counted(instances, 'instance')} of ${counted(threads, 'thread')}, batch ${whole(batch)}`;
}

/** @type {(answer: CapacityAnswer) => HTMLElement} */
function throughputChart({cpus, latency_ms: bound}) {
  const series = cpus.map(
      ({cpu, cores, loads}) => ({
        name: `${cpu}, ${counted(cores, 'core')}`,
        points: loads.map(load => ({
                            x: load.p99_ms,
                            y: load.inferences_per_second,
                            label: `${cpu}: ${settingText(load)}: ${threeDigits(load.inferences_per_second)} a second`
                          }))
      }));
  const points = series.flatMap(each => each.points);
  const top = 1.05 * Math.max(...points.map(({y}) => y));
  return chart(
      'Inferences a second against the 99th percentile, for each setting that was timed. The table has the best.',
      () => scatter(
          [
            ...series.map(
                ({name, points}, index) => dots(
                    name, CPU_TONES[index % CPU_TONES.length], points,
                    {pointStyle: CPU_SHAPES[index % CPU_SHAPES.length], pointRadius: 5})),
            line('Bound', 'quiet', bound ? [{x: bound, y: 0}, {x: bound, y: top}] : [], {borderDash: [6, 4]})
          ],
          logAxis('99th percentile of a run (ms)', [...points.map(({x}) => x), ...bound ? [bound] : []]),
          axis('Inferences a second', {min: 0})));
}

/** @type {(rows: Machine[]) => Child[]} */
function costChart(rows) {
  const priced = rows.filter(row => row.cost_per_million !== null);
  if (priced.length === 0) return [remark('No machine that meets the bound has a price. Give a table with --prices.')];
  const shown = priced.slice(0, MOST_COST_BARS);
  const bars = (/** @type {string} */ label, /** @type {string} */ tone, /** @type {boolean} */ extrapolated) => ({
    label,
    data: shown.map(row => row.extrapolated === extrapolated ? row.cost_per_million : null),
    backgroundColor: colour(tone),
    maxBarThickness: 28
  });
  const config = () => ({
    type: 'bar',
    data: {
      labels: shown.map(row => shortened(row.name)),
      datasets: [bars('Measured', 'accent', false), bars('Extrapolated', 'plain', true)]
    },
    options: {
      indexAxis: 'y',
      scales: {x: axis('Cost of a million inferences', {stacked: true}), y: {stacked: true, grid: {display: false}}},
      plugins: {legend: {labels: {boxWidth: 12}}}
    }
  });
  return [
    chart(
        'Each machine’s cost for a million inferences. The table has the same figures.', config,
        Math.max(300, 100 + 22 * shown.length)),
    shown.length < priced.length ? remark(`These are the ${shown.length} cheapest.`) : null
  ];
}

/** @type {(label: string, rows: Machine[]) => HTMLElement} */
function machineTable(label, rows) {
  const marks = (/** @type {Machine} */ row) =>
      box('badges', row.extrapolated ? badge(`extrapolated from ${counted(row.measured_cores, 'core')}`, 'warn') : null,
          row.measured_on === row.cpu ? null : badge(`stand-in: ${row.measured_on}`, 'warn'));
  /** @type {Column<Machine>[]} */
  const columns = [
    {title: 'Machine', style: 'long', sort: row => row.name, show: row => box('', row.name, marks(row))},
    {title: 'CPU', sort: row => row.cpu, show: row => row.cpu},
    numberColumn('Cores', row => row.cores, whole),
    numberColumn('Instances', row => row.instances, whole),
    numberColumn('Threads', row => row.threads, whole),
    numberColumn('Batch', row => row.batch, whole),
    numberColumn('A second', row => row.inferences_per_second, threeDigits),
    numberColumn('p99', row => 1000 * row.p99_ms, duration),
    numberColumn('Cost of a million', row => row.cost_per_million, cost => cost === null ? '–' : threeDigits(cost)),
  ];
  return table(label, columns, rows);
}

/** @type {(answer: CapacityAnswer, id: number) => Child[]} */
function capacityCards(answer, id) {
  const {rows, too_slow: tooSlow, unmeasured, latency_ms: bound} = answer;
  const within =
      bound ? `with a 99th percentile of at most ${duration(1000 * bound)}` : 'without a bound on the latency';
  const commands = [...new Set(rows.map(row => row.build_command))];
  return [
    card(
        'Machines', [downloadButton('CSV', 'capacity.csv', 'capacity.csv', {id})],
        remark(rows.length > 0 ? `The best setting of each, ${within}.` : `None has a setting ${within}.`),
        rows.length > 0 ? machineTable('Machines', rows) : null,
        unmeasured.length > 0 ? remark(`There is no time for ${unmeasured.join(', ')}.`) : null),
    answer.cpus.some(({loads}) => loads.length > 0) ?
        box('halves', card('Throughput against latency', [], throughputChart(answer)),
            card('Cost', [], ...costChart(rows))) :
        null,
    tooSlow.length > 0 ? card('Too slow', [], remark('Each at its least latency.'), machineTable('Too slow', tooSlow)) :
                         null,
    commands.length > 0 ?
        card('Build them', [], ...commands.map(command), remark('Add --server or --db for the tuned schedules.')) :
        null,
  ];
}

/** @type {(query: Query) => Promise<View>} */
async function capacityView({id}) {
  /** @type {CapacityAnswer} */
  const answer = await ask('capacity', id ? {id} : {});
  const models = answer.models.map(model => ({
                                     text: `${model.name} (${model.inputs})`,
                                     href: addressOf('capacity', {id: model.id}),
                                     chosen: model.id === answer.id
                                   }));
  const parts = answer.id === null ?
      [
        heading('Capacity'),
        card(
            'No model has been timed under load', [],
            command('hone capacity model.onnx --latency 20ms --prices prices.csv'))
      ] :
      [heading('Capacity', chooser('Model', models)), ...capacityCards(answer, answer.id)];
  return {title: 'Capacity', shows: answer, parts};
}
