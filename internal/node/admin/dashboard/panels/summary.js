// The three first questions: is my site all right, are my users served, who is attacking?

import { count, percent, plural, tones } from "../format.js";
import { element, withProperties } from "../view.js";

// A value with this share of the refusals marks them.
const most = 0.5;
// Without an incident, it takes so many refusals, and most requests, to speak of a flood.
const leastFlood = 50;
const outcomes = { slow: "slow", failed: "failed", abandoned: "gave up", refused: "refused" };

function site({ status: { health }, several }) {
  const where = several && health.policy && health.state !== "fine" ? `${health.policy}: ` : "";
  return [tones[health.state], health.headline, where + health.reason, health.next?.replaceAll("`", "")];
}

const ended = (counts) => Object.values(counts).reduce((a, b) => a + b);

function users({ status: { health, policies, outcomes: { last_minute: { known, others } } } }, total) {
  if (!policies.some((p) => p.outcomes)) {
    const admitted = total.requests > 0 && `${percent(total.requests - total.refused, total.requests)} of requests were admitted lately.`;
    return ["", "Not known", admitted, "Add protect to see how they end."];
  }
  const [counts, whose] = ended(known) > 0 ? [known, " from known users"] : [others, ". No known user came"];
  if (ended(counts) === 0) return [health.state === "down" ? "failed" : "", "No answers", "No request has ended in the last minute."];
  const unserved = Object.entries(outcomes).filter(([name]) => counts[name] > 0).map(([name, word]) => `${count(counts[name])} ${word}`);
  return [
    tones[health.state] === "failed" ? "failed" : counts === known && health.state !== "unguarded" ? "admitted" : "",
    `${percent(counts.answered, ended(counts))} served`,
    `That is of ${plural(ended(counts), "request")} in the last minute${whose}.`,
    unserved.length > 0 && `Of those, ${unserved.join(", ")}.`,
    counts === known && ended(others) > 0 && `All others: ${percent(others.answered, ended(others))} of ${count(ended(others))}.`,
  ];
}

const marks = {
  client: (t) => `come from ${t.value}${t.known ? ", a known client" : ""}`,
  network: (t) => `come from ${t.value}`,
  asn: (t) => `come from AS${t.value}`,
  kind: (t) => `ask for ${t.value}`,
  agent: (t) => (t.value ? `have the agent ${t.value}` : "have no user agent"),
  country: (t) => `come from ${t.value}`,
  ja4: (t) => `have the JA4 ${t.value}`,
};

// attackers names a source only for an attack on record, so that it agrees with the incidents and with the health.
async function attackers({ status, get }, { total, available }) {
  const running = (await get("incidents", { limit: 10 })).incidents.filter((i) => i.state === "running");
  const attack = running.find((i) => i.kind === "attack" && i.signal !== "forced");
  const refusals = (t) => t.refused + t.would_refuse;
  const lately = refusals(total) === 0 ? "No request was refused lately." : `${plural(total.refused, "request")} refused lately.`;
  const shadow = total.would_refuse > 0 && `Shadows would have refused ${count(total.would_refuse)}.`;
  const flood = refusals(total) >= leastFlood && refusals(total) >= most * total.requests;
  if (!attack && running.some((i) => i.kind === "crowd")) return ["refused", "Nobody: it is a crowd", "Its clients behave like visitors.", lately];
  if (!attack && running.some((i) => i.kind === "outage")) return ["", "No attack is seen", "No more is asked for than usual.", lately];
  if (!attack && !flood) return ["", status.health.state === "busy" ? "Too early to tell" : "No attack is seen", lately, shadow];

  const tops = await Promise.all(Object.keys(marks).filter((by) => available.includes(by)).map((by) => get("top", { by, limit: 1 })));
  const found = tops.map(({ by, by_refusals: [t], total }) => t && refusals(t) > most * refusals(total) && { by, t, total }).filter(Boolean);
  const source = found.find(({ by }) => by === "client" || by === "network");
  const lines = found
    .filter((mark) => mark === source || !source || !["network", "asn", "country"].includes(mark.by))
    .slice(0, 3)
    .map(({ by, t, total }) => `${percent(refusals(t), refusals(total))} of refusals ${marks[by](t)}`);
  const many = `Many of ${plural(Math.max(...status.policies.map((p) => p.distinct_clients)), "client")}`;
  return ["refused", source ? source.t.value : many, ...(lines.length ? lines : ["No kind of request, agent or network marks most refusals."]), shadow];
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
