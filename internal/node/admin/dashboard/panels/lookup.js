// Where one client stands. The answer is asked for again with every poll, so it is current or gone.

import { post } from "../api.js";
import { ban, durations, unban } from "../orders.js";
import { refresh } from "../state.js";
import { action, button, card, cell, detail, element, fill, keyField, onSubmit, row, table, tag, title, withProperties } from "../view.js";
import { banRow } from "./bans.js";

// The question is { key } or { rule, values, policy }. Values may be secrets, so they go only into the bodies of POSTs.
let question;
// The ways to name a client, by their labels: an address, or the parts of a rule's key.
const byAddress = { parts: ["Address or key"] };
let ways = new Map();
const menu = withProperties(element("select", ""), { ariaLabel: "Look up by", hidden: true, onchange: () => showFields() });
const submit = element("button", "primary", "Look up");
const reasons = withProperties(table(), { hidden: true });
reasons.prepend(element("colgroup", "", element("col", ""), element("col", "number"), element("col", "action")));
const form = onSubmit(element("form", "fields"), (fields) => {
  const [{ rule, policy }, values] = [way(), Object.values(fields)];
  ask(rule ? { rule, values, policy } : { key: values[0] });
});
const duration = durations();
const named = () => [{ rule: question.rule, values: question.values }, question.policy];
const orders = element("div", "fields orders", button("Reset…", () => unban(...named())), duration, button("Ban…", () => ban(...named(), duration.value)));
const node = card("lookup", "half", [title("Why is a client refused?"), menu], form, reasons, orders);

const way = () => ways.get(menu.value) ?? byAddress;

function showFields() {
  form.replaceChildren(...way().parts.map((part, i) => keyField(`value${i}`, part)), submit);
  [question, reasons.hidden] = [undefined, true];
}
showFields();

function offerWays({ policies }, several) {
  ways = new Map();
  for (const p of policies) {
    for (const { name, algorithm, key = [] } of p.rules) {
      const parts = key.filter((part) => part !== "global");
      const quota = algorithm === "quota"; // which is reset only by its own name
      const label = `By ${parts.join(" ")}${quota ? ` for quota ${name}` : ""}${several ? ` in ${p.name}` : ""}`;
      if (algorithm && parts.some((part) => quota || part !== "client_ip") && !ways.has(label)) ways.set(label, { rule: name, policy: p.name, parts });
    }
  }
  const [labels, chosen] = [["By address", ...ways.keys()], menu.value];
  if (JSON.stringify(labels) === JSON.stringify([...menu.options].map((o) => o.value))) return;
  menu.replaceChildren(...labels.map((label) => new Option(label, label, false, label === chosen)));
  menu.hidden = ways.size === 0;
  if (chosen && menu.value !== chosen) showFields();
}

function ask(next) {
  [question, reasons.hidden] = [next, true];
  node.scrollIntoView({ block: "nearest" });
  refresh();
}

export function lookUp(key) {
  menu.selectedIndex = 0;
  showFields();
  form.elements[0].value = key;
  ask({ key });
}

const standings = { allowed: "on an allow list", denied: "on a deny list", unknown: "not refused for its address" };
const spanning = (colSpan, ...children) => withProperties(cell(...children), { colSpan });

function policyRows(p, policy, byValue) {
  const served = p.shadow || ["clear", "unknown", "allowed"].includes(p.standing);
  const standing = standings[p.standing] ?? (p.standing === "clear" && p.caveats && !byValue ? "clear by its address" : p.standing);
  const head = spanning(
    3,
    `Policy ${p.name}`,
    tag(standing, served ? (p.caveats ? "" : "admitted") : "refused"),
    tag(p.shadow && "shadow: served all the same"),
    ...(p.caveats ?? []).map((caveat) => detail(`Note: ${caveat}.`)),
  );
  const ruleRow = (r) => row(spanning(2, r.name, detail(r.summary)), r.unban && !served && !byValue ? action("Let in…", r.unban, () => unban(r.unban, policy)) : action());
  return [row(head), ...p.rules.map(ruleRow), ...(p.protect ? [row(spanning(3, "protect", detail(p.protect.summary)))] : [])];
}

async function rowsOf(asked, policy) {
  try {
    const why = await post("why", { policy, ...asked });
    const subject = row(spanning(3, element("span", "key", why.key), why.bans.length + why.policies.length === 0 && detail("No ban concerns it.")));
    return [subject, ...why.bans.map((b) => banRow(b, policy)), ...why.policies.flatMap((p) => policyRows(p, policy, asked.rule))];
  } catch (error) {
    if (error.constructor === Error) return [row(spanning(3, error.message))];
    reasons.hidden = true;
    throw error;
  }
}

export default {
  node,
  async update({ status, several, policy, current }) {
    offerWays(status, several);
    const asked = question;
    if (!asked) return;
    const rows = await rowsOf(asked, policy);
    if (asked !== question || !current()) return;
    // Its buttons ask before they act, so it need not pause. Equal rows stay, and keep the focus.
    const text = JSON.stringify([policy, ...rows.map((r) => r.textContent)]);
    if (reasons.hidden || reasons.dataset.text !== text) fill(reasons, rows, "", true);
    [reasons.dataset.text, reasons.hidden] = [text, false];
    reasons.classList.toggle("by-value", Boolean(asked.rule) && rows.length > 1);
  },
};
