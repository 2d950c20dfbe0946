// Building blocks of the page. Every string becomes a text node, never markup.

import { choose, chosen } from "./state.js";

export const $ = (selector) => document.querySelector(selector);

export function element(tag, className, ...children) {
  const e = document.createElement(tag);
  e.className = className;
  e.append(...children.filter(Boolean));
  return e;
}

export const withProperties = Object.assign;

// card is a panel's frame. Its width is "full", "wide", "half" or "narrow".
export const card = (id, width, heading, ...children) =>
  withProperties(element("section", `card ${width}`, element("div", "heading", ...heading), ...children), { id });

export const title = (text, note) => element("h2", "", text, note && element("small", "", note));
export const tag = (text, tone = "") => text && element("span", `tag ${tone}`, text);
export const row = (...cells) => element("tr", "", ...cells);
export const cell = (...children) => element("td", "", ...children);
export const number = (...children) => element("td", "number", ...children);
export const button = (label, onclick, className = "") => withProperties(element("button", className, label), { type: "button", onclick });

// detail is a row's second line, made of the parts that are not empty.
export function detail(...parts) {
  const e = element("div", "detail", parts.filter(Boolean).join(" · "));
  e.title = e.textContent;
  return e;
}

export const action = (label, subject, onclick) =>
  element("td", "action", label && withProperties(button(label, onclick), { ariaLabel: `${label} ${subject}` }));

// say changes a live region only for news, which a screen reader then announces.
export function say(region, text) {
  if (region.textContent !== text) region.textContent = text;
}

export function onSubmit(form, handle) {
  form.onsubmit = (event) => {
    event.preventDefault();
    handle(Object.fromEntries(new FormData(form)));
  };
  return form;
}

export const keyField = (name, label) =>
  withProperties(element("input", ""), { name, placeholder: label, ariaLabel: label, required: true, spellcheck: false, autocapitalize: "off", autocomplete: "off" });

// choice is a row of buttons for one of the operator's choices. The first is the usual one.
export function choice(name, label, options) {
  const buttons = Object.entries(options).map(([value, text]) => withProperties(button(text, () => choose(name, value)), { value }));
  const node = withProperties(element("div", "choice", ...buttons), { role: "group", ariaLabel: label });
  // read shows only the values on offer, and returns the chosen one.
  const read = (offered = Object.keys(options)) => {
    const value = offered.includes(chosen(name)) ? chosen(name) : buttons[0].value;
    for (const b of buttons) withProperties(b, { ariaPressed: b.value === value, hidden: !offered.includes(b.value) });
    return value;
  };
  return { node, read };
}

// table has a first column, and then columns of numbers. An empty heading is for a button.
export function table(first, ...others) {
  const heading = (text) => withProperties(element("th", text ? "number" : "action", text), { ariaLabel: text || "Action" });
  return element("table", "", first && element("thead", "", row(element("th", "", first), ...others.map(heading))), element("tbody", ""));
}

// fill replaces a table's rows, but not while the operator aims at one of its buttons, unless forced.
export function fill(table, rows, emptyText, force) {
  const aimedAt = (table.matches(":hover") && matchMedia("(hover: hover)").matches) || table.querySelector(":focus-visible, :active");
  const held = Boolean(aimedAt && !force && table.querySelector("button"));
  table.classList.toggle("held", held);
  if (held) return;
  const colSpan = table.tHead?.rows[0].cells.length ?? 1;
  table.tBodies[0].replaceChildren(...(rows.length ? rows : [row(withProperties(element("td", "empty", emptyText), { colSpan }))]));
}
