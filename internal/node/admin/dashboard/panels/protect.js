// What protect has learnt of each origin, and how each rank has fared.

import { count, sum, time } from "../format.js";
import { card, cell, element, fill, number, row, table, title } from "../view.js";

const originsShown = 4;
const rankNames = { reserved: "Reserved", known: "Known", following: "After a page", pass: "With a pass", stranger: "Stranger", heavy: "Heavy" };
const columns = ["served", "held", "shed", "challenged"];
const origins = element("div", "");
const ranks = table("Rank", "Admitted", "Held", "Shed", "Challenged");
const heading = title("protect", " ");
const node = card("protect", "narrow", [heading], origins, ranks);

function origin({ name, protect: p }, several) {
  const limit = p.limit ? `Limit ${p.limit}, ${p.in_force ? "in force" : "not in force"}` : "No limit";
  const figures = [
    limit + (p.max_concurrency ? `, never over ${p.max_concurrency}` : ""),
    `${count(p.under_way)} in flight`,
    `${count(p.waiting)} waiting`,
    p.origin_seconds > 0 && `${time(p.origin_seconds)}, usually ${time(p.usual_seconds)}`,
  ];
  const state = several ? `${name}: ${p.summary}` : p.summary[0].toUpperCase() + p.summary.slice(1);
  return element("div", "origin", `${state}.`, element("p", "quiet", figures.filter(Boolean).join(" · ")));
}

export default {
  node,
  update({ status, several }) {
    const trouble = ({ protect: p }) => 4 * p.reports_missing + 2 * p.overloaded + p.in_force;
    const policies = status.policies.filter((p) => p.protect).sort((a, b) => trouble(b) - trouble(a));
    node.hidden = policies.length === 0;
    origins.replaceChildren(...policies.slice(0, originsShown).map((p) => origin(p, several)));
    if (policies.length > originsShown) origins.append(element("p", "quiet origin", `Choose a policy to see one of ${policies.length - originsShown} more.`));
    // A shadow's counts are not added to real ones.
    const real = policies.filter((p) => !p.protect.shadow);
    const counted = real.length ? real : policies;
    heading.lastChild.textContent = real.length ? "since the start" : "what a shadow would have done";
    const rankRow = ({ rank }, i) => row(cell(rankNames[rank] ?? rank), ...columns.map((c) => number(count(sum(counted, (p) => p.protect.ranks[i][c])))));
    fill(ranks, counted[0]?.protect.ranks.map(rankRow) ?? [], "");
  },
};
