// Charts in the page's colours.

/** @type {(name: string) => string} */
function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** @type {WeakMap<HTMLCanvasElement, () => object>} */
const chartConfigs = new WeakMap();

/**
 * It is drawn by drawCharts, once it has a size.
 * @type {(description: string, config: () => object, height?: number) => HTMLElement}
 */
function chart(description, config, height = 300) {
  const canvas = element('canvas', {'role': 'img', 'aria-label': description});
  chartConfigs.set(canvas, config);
  const frame = box('chart', canvas);
  frame.style.height = `${height}px`;
  return frame;
}

/** @type {() => void} */
function drawCharts() {
  for (const old of Object.values(Chart.instances)) old.destroy();
  Object.assign(Chart.defaults, {
    color: colour('quiet'),
    borderColor: colour('line'),
    animation: false,
    maintainAspectRatio: false,
    locale: 'en-US'
  });
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  for (const canvas of document.querySelectorAll('canvas')) {
    const config = chartConfigs.get(canvas);
    if (config) new Chart(canvas, config());
  }
}

/** @type {(title: string, more?: object) => object} */
function axis(title, more = {}) {
  return {type: 'linear', title: {display: true, text: title}, ticks: {maxRotation: 0, maxTicksLimit: 8}, ...more};
}

/** @type {(title: string, values: number[]) => object} */
function logAxis(title, values) {
  const callback = (/** @type {number} */ value) =>
      /^[125]\.000/.test(value.toExponential(3)) ? String(Number(value.toPrecision(1))) : null;
  return axis(title, {
    type: 'logarithmic',
    min: Math.min(...values) / 1.25,
    max: Math.max(...values) * 1.25,
    ticks: {maxRotation: 0, callback}
  });
}

/** @type {(label: string, tone: string, data: Point[], more?: object) => object} */
function dots(label, tone, data, more = {}) {
  return {
    label,
    data,
    backgroundColor: colour(tone),
    borderColor: colour(tone),
    pointRadius: data.length > 300 ? 1.5 : 3.5,
    ...more
  };
}

/** @type {(label: string, tone: string, data: Point[], more?: object) => object} */
function line(label, tone, data, more = {}) {
  return dots(label, tone, data, {showLine: true, pointRadius: 0, borderWidth: 2, pointStyle: 'line', ...more});
}

/** @type {(datasets: any[], x: object, y: object) => object} */
function scatter(datasets, x, y) {
  const shown = datasets.filter(dataset => dataset.data.length > 0);
  const label = (/** @type {PlotItem} */ item) => item.raw.label || item.dataset.label;
  return {
    type: 'scatter',
    data: {datasets: shown},
    options: {
      scales: {x, y},
      plugins: {
        legend: {display: shown.length > 1, labels: {usePointStyle: true, boxHeight: 6, padding: 14}},
        tooltip: {callbacks: {label}}
      }
    },
  };
}

/**
 * One group of bars for each layer, numbered in the order in which they run.
 * @type {(names: string[], datasets: object[], y: object, format: (value: number) => string, open: (index: number) =>
 *     void) => object}
 */
function layerBars(names, datasets, y, format, open) {
  const callbacks = {
    title: (/** @type {PlotItem[]} */[item]) => shortened(names[item.dataIndex]),
    label: (/** @type {PlotItem} */ item) => `${item.dataset.label}: ${format(item.raw)}`,
  };
  return {
    type: 'bar',
    data: {labels: names.map((_, index) => index + 1), datasets},
    options: {
      interaction: {mode: 'index', intersect: false},
      onClick: (/** @type {unknown} */ _, /** @type {{index: number}[]} */[bar]) => bar && open(bar.index),
      scales: {
        x: axis(
            'Layer, in the order of running',
            {type: 'category', grid: {display: false}, ticks: {maxRotation: 0, autoSkipPadding: 16}}),
        y
      },
      plugins: {legend: {labels: {boxWidth: 12}}, tooltip: {callbacks}},
    },
  };
}

/** @type {(name: string) => string} */
function shortened(name) {
  return name.length > 60 ? `${name.slice(0, 28)}…${name.slice(-28)}` : name;
}
