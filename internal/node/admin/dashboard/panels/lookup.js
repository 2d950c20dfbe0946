// Where one client stands. The answer is asked for again with every poll, so it is current or gone.

import { unban } from "../orders.js";
import { refresh } from "../state.js";
import { action, card, cell, detail, element, fill, keyField, onSubmit, row, table, tag, title, withProperties } from "../view.js";
import { banRow } from "./bans.js";

let address = "";
const field = keyField("address", "Address or key");
const reasons = withProperties(table(), { hidden: true });
reasons.prepend(element("colgroup", "", element("col", ""), element("col", "number"), element("col", "action")));
const form = onSubmit(element("form", "fields", field, element("button", "primary", "Look up")), (fields) => lookUp(fields.address));
const node = card("lookup", "half", [title("Why is a client refused?")], form, reasons);

export function lookUp(key) {
  address = field.value = key;
  reasons.hidden = true;
  node.scrollIntoView({ block: "nearest" });
  refresh();
}

const standings = { allowed: "on an allow list", denied: "on a deny list" };
const spanning = (colSpan, ...children) => withProperties(cell(...children), { colSpan });

function policyRows(p, policy) {
  const served = p.shadow || ["clear", "allowed"].includes(p.standing);
  const standing = standings[p.standing] ?? (p.standing === "clear" && p.caveats ? "clear by its address" : p.standing);
  const head = spanning(
    3,
    `Policy ${p.name}`,
    tag(standing, served ? (p.caveats ? "" : "admitted") : "refused"),
    tag(p.shadow && "shadow: served all the same"),
    ...(p.caveats ?? []).map((caveat) => detail(`Note: ${caveat}.`)),
  );
  const ruleRow = (r) => row(spanning(2, r.name, detail(r.summary)), r.unban && !served ? action("Let in…", r.unban, () => unban(r.unban, policy)) : action());
  return [row(head), ...p.rules.map(ruleRow), ...(p.protect ? [row(spanning(3, "protect", detail(p.protect.summary)))] : [])];
}

export default {
  node,
  async update({ get, policy }) {
    const asked = address;
    if (!asked) return;
    let rows;
    try {
      const why = await get("why", { address: asked });
      const subject = row(spanning(3, element("span", "key", why.key), why.bans.length + why.policies.length === 0 && detail("No ban concerns it.")));
      rows = [subject, ...why.bans.map((b) => banRow(b, policy)), ...why.policies.flatMap((p) => policyRows(p, policy))];
    } catch (error) {
      reasons.hidden ||= error.name !== "Superseded";
      if (error.constructor !== Error) throw error;
      rows = [row(spanning(3, error.message))];
    }
    // Its buttons ask before they act, so it need not pause. Equal rows stay, and keep the focus.
    const text = JSON.stringify([policy, ...rows.map((r) => r.textContent)]);
    if (reasons.hidden || reasons.dataset.text !== text) fill(reasons, rows, "", true);
    [reasons.dataset.text, reasons.hidden] = [text, false];
  },
};
