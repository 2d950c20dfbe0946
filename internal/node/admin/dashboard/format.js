// Numbers as people read them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

export const count = (n) => (n < 100_000 ? whole.format(n) : compact(n));
export const rate = (n) => (n > 0 && n < 10 ? String(Number(n.toFixed(1)) || "<0.1") : count(n));
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sum = (items, read) => items.reduce((total, item) => total + read(item), 0);

// percent never rounds to all or to nothing.
export function percent(part, all) {
  if (part <= 0 || part >= all) return part > 0 ? "100%" : "0%";
  const rounded = Math.round((100 * part) / all);
  return rounded < 1 ? "<1%" : rounded > 99 ? ">99%" : `${rounded}%`;
}

export function bytes(n) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

export function span(seconds) {
  for (const [unit, length] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * length) return `${Math.round(seconds / length)} ${unit}`;
  }
  return `${Math.max(0, Math.ceil(seconds))} s`;
}

export const time = (seconds) => (seconds < 1 ? `${rate(1000 * seconds)} ms` : `${rate(seconds)} s`);

// tones has the colour of each state of health.
export const tones = { fine: "admitted", unguarded: "refused", busy: "refused", suffering: "failed", down: "failed" };
