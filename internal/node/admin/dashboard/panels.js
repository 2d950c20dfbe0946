// Turns the API's answers into the page.

import { $, action, bytes, chartSpan, count, detail, draw, element, fill, span } from "./view.js";

// Rates come from the change between two readings, which must be this far apart.
const shortestInterval = 500;

let previous; // { at, counts }
let rates = new Map();
let samples = [];
let several = false; // whether rows must name their policy

export const selected = () => $("#policy").value;

export function resetRates() {
  [previous, rates, samples] = [undefined, new Map(), []];
}

const sum = (items, field) => items.reduce((total, item) => total + item[field], 0);
const ruleID = (policy, rule) => JSON.stringify([policy.name, rule.name]);
const stopped = (rule) => (rule.shadow ? rule.would_refuse : rule.refused);
const rate = (id) => (rates.has(id) ? count(rates.get(id)) : "–");
const tag = (text, tone = "") => text && element("span", `tag ${tone}`, text);
const row = (...cells) => element("tr", "", ...cells);
const cell = (...children) => element("td", "", ...children);
const number = (text) => element("td", "number", text);

function measure(policies) {
  const at = performance.now();
  if (previous && at - previous.at < shortestInterval) return;
  const counts = new Map(policies.flatMap((p) => p.rules.map((r) => [ruleID(p, r), stopped(r)])));
  counts.set("admitted", sum(policies, "admitted")).set("refused", sum(policies, "refused"));
  if (previous) {
    // A restart or a removed rule makes a count fall.
    rates = new Map([...counts].map(([id, n]) => [id, (1000 * Math.max(0, n - (previous.counts.get(id) ?? n))) / (at - previous.at)]));
    samples.push({ at, admitted: rates.get("admitted"), refused: rates.get("refused") });
    while (samples.length > 1 && at - samples[1].at > chartSpan) samples.shift();
  }
  previous = { at, counts };
}

export function showStatus(status) {
  offerPolicies(status.policies.map((p) => p.name));
  const policies = status.policies.filter((p) => !selected() || p.name === selected());
  several = policies.length > 1;
  measure(policies);
  draw(samples);
  showAttack(policies);
  showTiles(status, policies);
  showRules(policies);
  showProtect(policies.filter((p) => p.protect));
  const { state_error, redis } = status;
  const warning = [
    state_error && `Bans are in force but are not being saved: ${state_error}.`,
    redis && !redis.up && `Redis is down: ${redis.error || "connecting"}.`,
  ].filter(Boolean).join(" ");
  say($("#warning"), warning);
  $("#warning").hidden = !warning;
}

// say changes a live region only for news, which a screen reader then announces.
function say(region, text) {
  if (region.textContent !== text) region.textContent = text;
}

function offerPolicies(names) {
  const menu = $("#policy");
  menu.hidden = names.length < 2;
  if (JSON.stringify([...menu.options].map((o) => o.value)) === JSON.stringify(["", ...names])) return;
  const chosen = menu.value;
  menu.replaceChildren(new Option("All policies", ""), ...names.map((name) => new Option(name, name, false, name === chosen)));
  resetRates();
}

function showAttack(policies) {
  const attacked = policies.filter((p) => p.under_attack);
  const causes = new Set(attacked.map((p) => (p.attack_mode === "on" ? "forced" : `signal: ${p.attack_signal}`)));
  const where = several ? ` in ${attacked.length === 1 ? attacked[0].name : `${attacked.length} policies`}` : "";
  const calm = policies.some((p) => p.attack_mode === "off") ? "Attack state forced off" : "Calm";
  say($("#state"), attacked.length ? `Under attack${where} · ${[...causes].join(", ")}` : calm);
  $("#state").className = `pill ${attacked.length ? "refused" : "admitted"}`;
  document.title = attacked.length ? "Under attack · ccguard" : "ccguard";
  for (const button of $("#modes").querySelectorAll("button")) {
    button.ariaPressed = policies.length > 0 && policies.every((p) => p.attack_mode === button.value);
  }
}

function showTiles({ memory, redis, bans }, policies) {
  const tile = (id, value, note) => {
    $(`#${id}`).textContent = value;
    $(`#${id}-note`).textContent = note;
  };
  for (const series of ["admitted", "refused"]) {
    tile(series, `${rate(series)}/s`, `${count(sum(policies, series))} since the start`);
  }
  // Policies may see the same clients, so their counts cannot be added.
  tile("clients", count(Math.max(0, ...policies.map((p) => p.distinct_clients))), several ? "last minute, busiest policy" : "in the last minute");
  tile("ban-count", count(bans), selected() ? "in force, in all policies" : "in force");
  tile("memory", bytes(memory.bytes), `of ${bytes(memory.ceiling)} · ${count(memory.keys)} keys`);
  tile("redis", redis ? (redis.up ? "Up" : "Down") : "None", redis ? `sync ${redis.sync}` : "limits are local");
  $("#redis").className = redis && !redis.up ? "refused" : "";
}

function showProtect(policies) {
  $("#protect").hidden = policies.length === 0;
  const ms = (seconds) => `${count(1000 * seconds)} ms`;
  const rows = policies.flatMap(({ name, protect: p }) => {
    const limit = p.limit ? `limit ${p.limit}, ${p.in_force ? "in force" : "not in force"}` : "no limit needed yet";
    const state = cell(`${name}: ${p.summary}`, detail(limit, `${p.under_way} under way`, `${p.waiting} waiting`, `${ms(p.origin_seconds)}, usually ${ms(p.usual_seconds)}`));
    state.colSpan = 5;
    return [row(state), ...p.ranks.map((r) => row(cell(r.rank), ...[r.served, r.held, r.shed, r.challenged].map(count).map(number)))];
  });
  fill($("#ranks"), rows, "");
}

function showRules(policies) {
  const rows = policies.flatMap((p) =>
    p.rules.map((r) =>
      row(
        cell(
          r.name,
          tag(r.shadow && "shadow"),
          tag(r.adapted_rate && `now ${r.adapted_rate}`, "refused"),
          tag(r.saturated && "saturated", "refused"),
          detail(several && p.name, r.algorithm && `${r.algorithm} ${r.rate}`, r.action !== "reject" && r.action, r.when && `when ${r.when}`),
        ),
        number(rate(ruleID(p, r))),
        number(count(stopped(r))),
      ),
    ),
  );
  fill($("#rules"), rows, "No rules.");
}

export function showTalkers(top, offerBan, force) {
  const talkerRow = (t) =>
    row(
      cell(element("span", "key", t.key), tag(several && t.policy), detail(t.path, t.user_agent)),
      number(count(t.count)),
      action("Ban…", t.key, () => offerBan(t.key)),
    );
  fill($("#top-requests"), top.by_requests.map(talkerRow), "No requests in the last minute.", force);
  fill($("#top-refusals"), top.by_refusals.map(talkerRow), "No refusals in the last minute.", force);
}

function banRow(ban, unban) {
  const earnedBy = ban.client !== ban.key && ban.client;
  return row(
    cell(
      element("span", "key", ban.key),
      tag(ban.repeat > 0 && `repeat ${ban.repeat}`),
      detail(ban.rule ? `rule ${ban.rule}` : "manual", ban.policy ? `policy ${ban.policy}` : "every policy", earnedBy),
    ),
    number(span(ban.seconds_left)),
    action("Unban", ban.key, () => unban(ban)),
  );
}

export function showBans({ total, bans }, unban, force) {
  $("#bans-shown").textContent = total > bans.length ? `${bans.length} of ${count(total)}; look an address up to find its ban` : "";
  fill($("#bans"), bans.map((ban) => banRow(ban, unban)), "Nobody is banned.", force);
}

export function showReasons(why, unban) {
  const words = { allowed: "on an allow list", denied: "on a deny list" };
  const policyRow = (p) => {
    const tone = ["clear", "allowed"].includes(p.standing) ? "admitted" : "refused";
    const rules = p.rules.map((r) => detail(`${r.name}: ${r.summary}`));
    if (p.protect) rules.push(detail(`protect: ${p.protect.summary}`));
    const whole = cell(`Policy ${p.name}`, tag(words[p.standing] ?? p.standing, tone), tag(p.shadow && "shadow"), ...rules);
    whole.colSpan = 3;
    return row(whole);
  };
  fill($("#reasons"), [...why.bans.map((ban) => banRow(ban, unban)), ...why.policies.map(policyRow)], "No policy is loaded.", true);
}
