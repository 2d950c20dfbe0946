// Building blocks of the page. Every string becomes a text node, never markup.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, className, ...children) {
  const e = document.createElement(tag);
  e.className = className;
  e.append(...children.filter(Boolean));
  return e;
}

// detail is a row's second line, made of the parts that are not empty.
export function detail(...parts) {
  const e = element("div", "detail", parts.filter(Boolean).join(" · "));
  e.title = e.textContent;
  return e;
}

export function action(label, subject, onclick) {
  const button = element("button", "", label);
  button.ariaLabel = `${label} ${subject}`;
  button.onclick = onclick;
  return element("td", "action", button);
}

// fill replaces a table's rows, but not while the operator aims at one of its
// buttons, unless forced: a row that moved could unban the wrong client.
export function fill(table, rows, emptyText, force) {
  const aimedAt = (table.matches(":hover") && matchMedia("(hover: hover)").matches) || table.querySelector(":focus-visible, :active");
  const held = Boolean(aimedAt && !force && table.querySelector("button"));
  table.classList.toggle("held", held);
  if (held) return;
  if (rows.length === 0) {
    const cell = element("td", "empty", emptyText);
    cell.colSpan = 3;
    rows = [element("tr", "", cell)];
  }
  table.tBodies[0].replaceChildren(...rows);
}

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => (n < 100_000 ? whole : compact).format(n);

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

export const chartSpan = 60_000;

// draw plots samples of { at, admitted, refused }, which end now.
export function draw(samples) {
  const peak = Math.max(10, ...samples.flatMap((s) => [s.admitted, s.refused]));
  const decade = 10 ** Math.floor(Math.log10(peak));
  const top = [1, 2, 3, 4, 6, 8, 10].find((step) => step * decade >= peak) * decade;
  const [upper, middle] = $("#scale").children;
  upper.textContent = compact.format(top);
  middle.textContent = compact.format(top / 2);
  const x = (s) => Math.max(0, 600 * (1 - (samples.at(-1).at - s.at) / chartSpan));
  for (const series of ["admitted", "refused"]) {
    const line = samples.map((s, i) => `${i ? "L" : "M"}${x(s)} ${100 * (1 - s[series] / top)}`).join("");
    $(`.line.${series}`).setAttribute("d", line);
    $(`.area.${series}`).setAttribute("d", line && `${line}V100H${x(samples[0])}Z`);
  }
}
