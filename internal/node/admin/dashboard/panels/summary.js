// The three first questions: is my site all right, are my users served, who is attacking?

import { count, percent, plural, sum, time } from "../format.js";
import { element, withProperties } from "../view.js";

// From this share of 5xx answers on, the origin is failing.
const failing = 0.05;
// From this share of known clients' requests on, refusals are more than strays.
const hurting = 0.01;
// A value with this share of the refusals marks them.
const most = 0.5;

function site({ status: { policies, last_minute: last } }) {
  const protects = policies.map((p) => p.protect).filter(Boolean);
  const timed = protects.filter((p) => p.usual_seconds > 0);
  const slowest = timed.sort((a, b) => b.origin_seconds / b.usual_seconds - a.origin_seconds / a.usual_seconds)[0];
  const times = last.responses > 0 && slowest && `The origin answers in ${time(slowest.origin_seconds)}, usually ${time(slowest.usual_seconds)}.`;
  const errors = last.server_errors > 0 && `${percent(last.server_errors, last.responses)} of its answers in the last minute were 5xx.`;
  const attacked = policies.some((p) => p.under_attack);
  if (protects.some((p) => p.reports_missing)) {
    return ["failed", "Not protected", "The proxy reports no responses to this node, so protect limits nothing."];
  }
  if (last.server_errors > failing * last.responses) return ["failed", "The origin is failing", errors, times];
  if (protects.some((p) => p.overloaded && p.shadow)) return ["failed", "Overloaded", "protect is a shadow, and holds nothing back.", times];
  if (protects.some((p) => p.overloaded)) return ["refused", "Busy, and protected", "More is asked for than the origin can serve.", times, errors];
  if (last.responses === 0) {
    const underWay = sum(protects, (p) => p.under_way);
    const why = protects.length ? `The origin gave no answer in the last minute, and has ${plural(underWay, "request")}.` : "Add protect to see how the origin is doing.";
    return [attacked ? "refused" : "", attacked ? "Under attack" : "No attack", why];
  }
  if (slowest && slowest.origin_seconds > 2 * slowest.usual_seconds + 0.05) return ["refused", "The origin is slow", times, errors];
  return ["admitted", attacked ? "Yes, despite an attack" : "Yes", times, errors];
}

function users({ status }, total) {
  const [others, othersRefused] = [total.requests - total.known_requests, total.refused - total.known_refused];
  if (total.requests === 0) return ["", "No requests", "None came in the last minute."];
  if (total.known_requests === 0) {
    const why = status.policies.some((p) => p.protect) ? "No known client came lately." : "Add protect to tell your users from attackers.";
    return [total.refused ? "" : "admitted", `${percent(others - othersRefused, others)} of requests served`, total.refused > 0 && why];
  }
  const served = percent(total.known_requests - total.known_refused, total.known_requests);
  return [
    total.known_refused > hurting * total.known_requests ? "failed" : "admitted",
    `${served} served`,
    `That is of ${plural(total.known_requests, "request")} from known clients.`,
    others > 0 && `All others: ${percent(others - othersRefused, others)} of ${count(others)}.`,
  ];
}

const marks = {
  client: (t) => `come from ${t.value}${t.known ? ", a known client" : ""}`,
  network: (t) => `come from ${t.value}`,
  asn: (t) => `come from AS${t.value}`,
  path: (t) => `ask for ${t.value}`,
  agent: (t) => (t.value ? `have the agent ${t.value}` : "have no user agent"),
  country: (t) => `come from ${t.value}`,
  ja4: (t) => `have the JA4 ${t.value}`,
};

async function attackers({ status, get }, { total, available }) {
  const attacked = status.policies.some((p) => p.under_attack);
  const shadow = total.would_refuse > 0 && `Shadows would have refused ${count(total.would_refuse)}.`;
  if (total.refused === 0) return [attacked ? "refused" : "admitted", attacked ? "Nobody is refused" : "Nobody", shadow || "No request was refused lately."];
  const tops = await Promise.all(Object.keys(marks).filter((by) => available.includes(by)).map((by) => get("top", { by, limit: 1 })));
  const found = tops.map(({ by, by_refusals: [t], total }) => t?.refused > most * total.refused && { by, t, total }).filter(Boolean);
  const source = found.find(({ by }) => by === "client" || by === "network");
  const lines = found
    .filter((mark) => mark === source || !source || !["network", "asn", "country"].includes(mark.by))
    .slice(0, 3)
    .map(({ by, t, total }) => `${percent(t.refused, total.refused)} of refusals ${marks[by](t)}`);
  if (!attacked && total.refused < most * total.requests) return ["", "No attack is seen", `${plural(total.refused, "request")} refused lately.`, ...lines.slice(0, 2)];
  const crowd = `Many of ${plural(Math.max(...status.policies.map((p) => p.distinct_clients)), "client")}`;
  return ["refused", source ? source.t.value : crowd, ...(lines.length ? lines : ["No path, agent or network marks most refusals."])];
}

const answer = (id, question, [tone, headline, ...lines]) =>
  withProperties(
    element("div", `card answer ${tone}`, element("h2", "", question), element("p", "headline", headline), ...lines.filter(Boolean).map((line) => element("p", "line", line))),
    { id },
  );

const node = withProperties(element("section", "full"), { id: "summary" });

export default {
  node,
  async update(view) {
    const top = await view.get("top", { by: "client", limit: 1 });
    node.replaceChildren(
      answer("site", "Is my site all right?", site(view)),
      answer("users", "Are my users served?", users(view, top.total)),
      answer("attackers", "Who is attacking?", await attackers(view, top)),
    );
  },
};
