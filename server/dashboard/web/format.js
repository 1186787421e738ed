// Figures as text, each with its unit. A missing one is a dash.

/** @type {(value: number) => string} */
function threeDigits(value) {
  return value >= 999.5 ? whole(value) : value.toPrecision(3);
}

/** @type {(value: number) => string} */
function whole(value) {
  return Math.round(value).toLocaleString('en-US');
}

/** @type {(us: number | null) => string} */
function duration(us) {
  if (us === null) return '–';
  return us < 999.5 ? `${threeDigits(us)} µs` : `${threeDigits(us / 1000)} ms`;
}

/** @type {(ratio: number | null) => string} */
function times(ratio) {
  return ratio === null ? '–' : `${ratio.toFixed(2)}×`;
}

/**
 * A gain that is within its spread is none.
 * @type {(gain: number | null, spread: number | null) => string}
 */
function gainText(gain, spread) {
  if (gain === null) return '–';
  if (Math.abs(gain - 1) <= Math.max(gain * (spread || 0), 0.005)) return 'none';
  return spread ? `${times(gain)} ±${Math.max(gain * spread, 0.01).toFixed(2)}` : times(gain);
}

/** @type {(share: number | null, decimals?: number) => string} */
function percent(share, decimals = 0) {
  return share === null ? '–' : `${(100 * share).toFixed(decimals)}%`;
}

/** @type {(count: number, noun: string) => string} */
function counted(count, noun) {
  return `${whole(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** @type {(seconds: number) => string} */
function timeLeft(seconds) {
  return seconds < 100 ? `${Math.ceil(seconds)} s` : `${whole(seconds / 60)} min`;
}

/** @type {(seconds: number) => string} */
function moment(seconds) {
  return new Date(1000 * seconds).toLocaleString('sv-SE');  // The one locale that writes ISO 8601 with a space.
}

/** @type {(lane: {cpu: string, threads: number}) => string} */
function laneName({cpu, threads}) {
  return threads === 1 ? cpu : `${cpu}, ${threads} threads`;
}

/** @type {(a: number | null, b: number | null) => number | null} */
function ratioOf(a, b) {
  return a && b ? a / b : null;
}
