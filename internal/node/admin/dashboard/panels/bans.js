// The bans, a page at a time.

import { count, span } from "../format.js";
import { ban, durations, unban } from "../orders.js";
import { refresh } from "../state.js";
import { action, button, card, cell, detail, element, fill, keyField, number, onSubmit, row, table, tag, title } from "../view.js";

const rows = 8;
const lastOffset = 100_000; // the API's
let [offset, policy] = [0, ""];

const turn = (by) => () => {
  offset = Math.max(0, offset + by);
  refresh();
};
const [back, forward] = [button("Previous", turn(-rows)), button("Next", turn(rows))];
const pager = element("div", "choice", back, forward);
const heading = title("Bans", " ");
const list = table("Client", "Ends in", "");
const field = keyField("key", "Address or CIDR");
const form = onSubmit(element("form", "fields", field, durations(), element("button", "primary", "Ban…")), async ({ key, duration }) => {
  if (await ban(key, policy, duration)) field.value = "";
});
const node = card("bans", "full", [heading, pager], form, list);

// banRow's button frees the client in all the policies on view, since one that is left would still refuse it.
export const banRow = (b, policyOnView) =>
  row(
    cell(
      element("span", "key", b.key),
      tag(b.void && "void: its policy is gone"),
      tag(b.repeat > 0 && `repeat ${b.repeat}`),
      detail(b.rule ? `rule ${b.rule}` : "manual", b.policy ? `policy ${b.policy}` : "every policy", b.client !== b.key && b.client),
    ),
    number(span(b.seconds_left)),
    action(b.void ? "Remove…" : "Unban…", b.key, () => unban(b.key, b.void || !b.policy || policyOnView ? b.policy : "")),
  );

export default {
  node,
  async update(view) {
    if (view.policy !== policy) [offset, policy] = [0, view.policy];
    let page = await view.get("bans", { limit: rows, offset });
    if (offset > 0 && offset >= page.total) {
      offset = rows * Math.max(0, Math.ceil(page.total / rows) - 1);
      page = await view.get("bans", { limit: rows, offset });
    }
    const { total, bans } = page;
    heading.lastChild.textContent = total > rows ? `${count(offset + 1)} to ${count(offset + bans.length)} of ${count(total)}` : "";
    [pager.hidden, back.disabled, forward.disabled] = [total <= rows, offset === 0, offset + rows >= Math.min(total, lastOffset)];
    fill(list, bans.map((b) => banRow(b, policy)), "Nobody is banned.", view.force);
  },
};
