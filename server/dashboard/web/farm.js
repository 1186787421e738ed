// Jobs and workers.

// Above this spread of the probe kernel's times, gains of a few percent drown.
const NOISY = 0.1;

/** @type {Record<string, string>} */
const STATE_TONES = {
  running: 'busy',
  waiting: 'warn',
  done: 'good',
  failed: 'bad'
};

/** @type {(job: Job) => Child} */
function progressOf({id, progress}) {
  return box('', percent(progress), element('progress', {'value': progress, 'aria-label': `Progress of job ${id}`}));
}

/** @type {(answer: FarmAnswer) => Child[]} */
function jobList({jobs, live}) {
  if (jobs.length === 0)
    return [
      remark(live ? 'No job has been submitted.' : 'This log has no jobs, which only a farm makes.'),
      command('hone tune model.tflite --server HOST:PORT')
    ];
  /** @type {Column<Job>[]} */
  const columns = [
    {title: 'Job', style: 'number', show: job => String(job.id)},
    {title: 'State', show: job => badge(job.state, STATE_TONES[job.state])},
    {title: 'Progress', show: progressOf},
    {title: 'Trials', style: 'number', show: job => whole(job.trials)},
    {
      title: 'Models and CPUs',
      style: 'long',
      show: job => box('', job.models.join(', '), remark(job.lanes.map(laneName).join('; ')))
    },
    {
      title: 'Time left or wait',
      style: 'long',
      show: job => box('', job.seconds_left === null ? null : timeLeft(job.seconds_left), remark(job.message))
    },
    {title: 'Submitted', style: 'number', show: job => moment(job.submitted)},
  ];
  return [table('Jobs', columns, [...jobs].reverse())];
}

/** @type {(answer: FarmAnswer, go: (offset: number) => void) => Child[]} */
function workerList(answer, go) {
  if (!answer.live)
    return [remark('Only a running server knows its workers.'), command('hone serve --http 127.0.0.1:7712')];
  if (answer.total === 0)
    return [
      remark('No worker is connected. Start one on each kind of machine.'), command('hone worker --server HOST:PORT')
    ];
  /** @type {Column<FarmWorker>[]} */
  const columns = [
    {title: 'Worker', style: 'long', show: worker => box('', worker.name, remark(worker.host))},
    {
      title: 'State',
      show: ({set_aside, leases}) => set_aside ? box('', badge('set aside', 'bad'), remark(set_aside)) :
          leases > 0                           ? badge('busy', 'busy') :
                                                 badge('idle')
    },
    {title: 'CPU', show: worker => worker.measured_on},
    {title: 'Measures for', show: worker => worker.cpus.join(', ')},
    {title: 'Threads', style: 'number', show: worker => whole(worker.threads)},
    {
      title: 'Noise',
      style: 'number',
      show: ({noise}) => noise > NOISY ? badge(percent(noise, 1), 'warn') : percent(noise, 1)
    },
    {title: 'Trial rate', style: 'number', show: worker => `${worker.results_per_second.toFixed(1)}/s`},
    {title: 'Results', style: 'number', show: worker => whole(worker.results)},
  ];
  return [
    table('Workers', columns, answer.workers), pager(answer, 'worker', go),
    remark('Noise is the spread of one fixed kernel’s times, over their median.')
  ];
}

/** @type {(query: Query) => Promise<View>} */
async function farmView({offset = 0}) {
  /** @type {FarmAnswer} */
  const answer = await ask('farm', {offset});
  return {
    title: 'Farm',
    shows: answer,
    parts: [
      heading('The farm'), card('Jobs', [], ...jobList(answer)),
      card('Workers', [], ...workerList(answer, to => location.assign(addressOf('farm', {offset: to}))))
    ],
  };
}
