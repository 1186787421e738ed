// The answers of the API, and the part of Chart.js that the page uses. Only the type checker reads this.

type Query = Record<string, string|number>;
type Child = Node|string|null;

interface Paged {
  total: number;
  offset: number;
  limit: number;
}

interface BuiltModel {
  default_us: number;
  tuned_us: number;
  measured_on: string;
  current: boolean;
  history: {created: number, tuned_us: number}[];
}

interface BuiltLayer {
  name: string;
  kernel: string;
  algorithm: string;
  share: number;
  us: number;
}

interface Summary {
  cpu: string;
  threads: number;
  basis: 'measured'|'sum'|'none';
  latency_us: number|null;
  runs_per_second: number|null;
  gain: number|null;
  spread: number|null;
  task_count: number;
  tuned_task_count: number;
  stand_in_task_count: number;
  stale_task_count: number;
  measured_on: string[];
  sum_default_us: number;
  sum_best_us: number;
  built: BuiltModel|null;
}

interface Model {
  id: number;
  name: string;
  inputs: string;
  sha256: string;
  results: Summary[];
}

interface OverviewAnswer extends Paged {
  models: Model[];
}

interface TaskFigures {
  id: number;
  key: string;
  op: string;
  algorithm: string|null;
  macs: number;
  multiplies: number;
  bytes: number;
  source: 'tuned'|'stand-in'|'default';
  stale: boolean;
  default_us: number|null;
  best_us: number|null;
  spread: number|null;
  peak_macs_per_second: number|null;
  peak_share: number|null;
  measured_on: string|null;
  schedule: string|null;
}

interface ModelTask extends TaskFigures {
  count: number;
  trials: number;
}

interface ModelAnswer {
  model: Model;
  summary: Summary;
  lock_file: string;
  build_command: string;
  tune_command: string;
  layers: {name: string, task: number}[];
  built_layers: BuiltLayer[];
  tasks: ModelTask[];
  curve: {trials: number, us: number}[];
}

interface Trial {
  number: number;
  created: number;
  purpose: string;
  outcome: string;
  median_us: number|null;
  relative: number|null;
  predicted: number|null;
  measured_on: string;
  stale: boolean;
  schedule: string;
  message?: string;
}

interface TrialsAnswer extends Paged {
  trials: Trial[];
}

interface TaskAnswer extends TaskFigures {
  cpu: string;
  threads: number;
  models: {id: number, name: string}[];
  words: string[];
  failures: {outcome: string, count: number, examples: {message: string, schedule: string}[]}[];
  trial_count: number;
  point_stride: number;
  points: Trial[];
}

interface Load {
  instances: number;
  threads: number;
  batch: number;
  inferences_per_second: number;
  p99_ms: number;
}

interface Machine extends Load {
  name: string;
  cpu: string;
  measured_on: string;
  cores: number;
  measured_cores: number;
  extrapolated: boolean;
  price: number|null;
  cost_per_million: number|null;
  build_command: string;
}

interface CapacityAnswer {
  models: {id: number, name: string, inputs: string}[];
  id: number|null;
  latency_ms: number|null;
  rows: Machine[];
  too_slow: Machine[];
  unmeasured: string[];
  cpus: {cpu: string, cores: number, loads: Load[]}[];
}

interface Job {
  id: number;
  state: string;
  models: string[];
  submitted: number;
  progress: number;
  seconds_left: number|null;
  trials: number;
  message: string;
  lanes: {cpu: string, threads: number}[];
}

interface FarmWorker {
  name: string;
  host: string;
  cpus: string[];
  measured_on: string;
  threads: number;
  noise: number;
  results: number;
  results_per_second: number;
  leases: number;
  set_aside: string;
}

interface FarmAnswer extends Paged {
  live: boolean;
  jobs: Job[];
  workers: FarmWorker[];
}

interface Column<Row> {
  title: string;
  show: (row: Row) => Child;
  sort?: (row: Row) => number | string | null;
  style?: 'number'|'long';
}

interface View {
  title: string;
  parts: Child[];
  // Of a view that follows the server: the answer that it shows, by which a change is noticed.
  shows?: unknown;
}

interface Point {
  x: number;
  y: number;
  label?: string;
}

interface PlotItem {
  raw: Point&number;
  dataIndex: number;
  dataset: {label: string};
}

declare class Chart {
  static defaults: {color: string, borderColor: string, animation: boolean, font: {family: string}};
  static instances: Record<string, Chart>;
  constructor(canvas: HTMLCanvasElement, config: object);
  canvas: HTMLCanvasElement;
  destroy(): void;
}

declare class DecompressionStream extends TransformStream {
  constructor(format: string);
}
