// Numbers and times as words.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const UNITS = Object.entries({ d: 86400, h: 3600, min: 60, s: 1 });

export const count = (number) => whole.format(number);
export const compact = (number) => short.format(number);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const people = (users, estimated) => (estimated ? `≈ ${rough.format(users)}` : count(users));
export const times = (ratio) => `${ratio.toFixed(ratio < 10 ? 1 : 0)}×`;
export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
export const clock = (ms) => new Date(ms).toLocaleTimeString([], { timeStyle: "medium" });
export const moment = (ms) =>
  new Date(ms).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export const age = (ms) => duration(Math.max(0, (Date.now() - ms) / 1000));

export function duration(seconds) {
  const [unit, size] = UNITS.find(([, length]) => seconds >= 2 * length) ?? UNITS.at(-1);
  return `${Math.floor(seconds / size)} ${unit}`;
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${(size / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
