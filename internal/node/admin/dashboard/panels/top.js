// Who and what is busiest.

import { count, percent, time } from "../format.js";
import { ban } from "../orders.js";
import { action, card, cell, choice, detail, element, fill, number, row, table, tag, title } from "../view.js";
import { lookUp } from "./lookup.js";

const rows = 8;
const attributes = choice("by", "Attribute", { client: "Client", network: "Network", path: "Path", kind: "Kind", host: "Host", agent: "Agent", asn: "ASN", country: "Country", ja4: "JA4" });
const orders = choice("order", "Order", { requests: "Requests", refusals: "Refusals", origin_time: "Origin time" });
const list = table("Name", "Amount", "");
const spread = element("p", "quiet", "None has even 1%, so this order means little and the counts are low. Try another attribute.");
const node = card("top", "wide", [title("Busiest", "estimates for the last 1 to 2 minutes"), orders.node], attributes.node, spread, list);

const measures = {
  requests: { read: (t) => t.requests, show: count, empty: "No requests in the last minute." },
  refusals: { read: (t) => t.refused + t.would_refuse, show: count, empty: "No refusals in the last minute." },
  origin_time: { read: (t) => t.origin_seconds, show: time, empty: "Nothing reached the origin in the last minute." },
};

// A known client gets no Ban button: in a flood from many addresses, the busiest client is often a real user.
function buttonFor(t, policy) {
  if (t.known) return action("Look up", t.key, () => lookUp(t.key));
  return t.key ? action("Ban…", t.key, () => ban(t.key, policy)) : action();
}

function talkerRow(t, { by, total }, measure, policy) {
  const name = cell(
    element("span", t.key ? "key" : "value", t.value || "(none)"),
    tag(t.known && "known client", "admitted"),
    tag(t.heavy && "heavy", "refused"),
    tag(by !== "client" && t.known_requests > 0 && `${percent(t.known_requests, t.requests)} known clients`, "admitted"),
    tag(t.refused > 0 && `${percent(t.refused, t.requests)} refused`, "refused"),
    tag(t.would_refuse > 0 && `shadow: ${count(t.would_refuse)} admitted`),
    by === "client" && detail(t.path, t.user_agent),
  );
  return row(name, number(measure.show(measure.read(t)), detail(percent(measure.read(t), measure.read(total)))), buttonFor(t, policy));
}

export default {
  node,
  async update({ status, get, policy, force }) {
    const { available } = await get("top", { by: "client", limit: 1 });
    const timed = status.policies.some((p) => p.protect);
    const order = orders.read(Object.keys(measures).filter((name) => timed || name !== "origin_time"));
    const top = await get("top", { by: attributes.read(available), limit: rows });
    const [first] = top[`by_${order}`];
    spread.hidden = !first || measures[order].read(first) >= measures[order].read(top.total) / 100;
    fill(list, top[`by_${order}`].map((t) => talkerRow(t, top, measures[order], policy)), measures[order].empty, force);
  },
};
