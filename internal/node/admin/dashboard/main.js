// Polls the status, and hands it to the panels.
//
// A panel is a module whose default export is { node, update(view) }. update may be
// async. view is { status, policy, several, get, force, current }: see viewOf. To add a
// panel, add its line to the list.

import { Unauthorized, Unreachable, get, setToken } from "./api.js";
import { tones } from "./format.js";
import { setAttack } from "./orders.js";
import { choose, chosen } from "./state.js";
import { $, onSubmit, say } from "./view.js";

const names = [
  "summary",
  "chart",
  "incidents",
  "top",
  "protect",
  "refusals",
  "lookup",
  "bans",
  "node",
];
const panels = await Promise.all(names.map(async (name) => (await import(`./panels/${name}.js`)).default));
$("main").append(...panels.map((panel) => panel.node));

// The pause between polls grows with the time that they take, which spares a busy node.
const leastPause = 1000;
const longestPause = 10_000;
const pauseFactor = 4;
// Past this, a poll that is still in flight no longer vouches for what is on show.
const staleAfter = 3000;

let timer;
let latest = 0; // the newest poll, which alone may draw

class Superseded extends Error {
  name = "Superseded";
}

async function poll(force) {
  clearTimeout(timer);
  const [turn, began] = [++latest, performance.now()];
  const answers = new Map();
  // Panels that ask the same share one call.
  const ask = async (route, query) => {
    const id = JSON.stringify([route, query]);
    if (!answers.has(id)) answers.set(id, get(route, query));
    const answer = await answers.get(id);
    if (turn !== latest) throw new Superseded();
    return answer;
  };
  const stale = setTimeout(() => turn === latest && showTrouble("No answer", "ccguard is slow to answer. What is below is out of date."), staleAfter);
  try {
    const view = { ...(await viewOf(ask, force === true)), current: () => turn === latest };
    await Promise.all(panels.map((panel) => panel.update(view)));
    if (turn !== latest) return;
    showHeader(view);
    $("#login").hidden = true;
    $("main").hidden = $("#controls").hidden = $("main").inert = $("#controls").inert = false;
  } catch (error) {
    if (turn !== latest) return;
    if (error instanceof Unauthorized) return askForToken(error.message);
    showTrouble(error instanceof Unreachable ? "No answer" : "Error", `${error.message}. What is below is out of date. Trying again.`);
  } finally {
    clearTimeout(stale);
  }
  timer = setTimeout(poll, Math.min(Math.max(leastPause, pauseFactor * (performance.now() - began)), longestPause));
}

// viewOf narrows the status, and every call of get, to the chosen policy. That is "" for all.
async function viewOf(ask, force) {
  let status = await ask("status", {});
  const loaded = status.policies.map((p) => p.name);
  const policy = loaded.includes(chosen("policy")) ? chosen("policy") : "";
  offerPolicies(loaded, policy);
  if (policy) status = await ask("status", { policy });
  return { status, policy, several: status.policies.length > 1, force, get: (route, query) => ask(route, { ...query, policy }) };
}

function offerPolicies(loaded, policy) {
  const menu = $("#policy");
  menu.hidden = loaded.length < 2;
  if (JSON.stringify([...menu.options].map((o) => o.value)) !== JSON.stringify(["", ...loaded])) {
    menu.replaceChildren(new Option("All policies", ""), ...loaded.map((name) => new Option(name, name)));
  }
  menu.value = policy;
}

function showHeader({ status: { health, policies, state_error, redis, warnings = [] }, policy, several }) {
  const attacked = policies.filter((p) => p.under_attack);
  const causes = new Set(attacked.map((p) => (p.attack_mode === "on" ? "forced" : `signal: ${p.attack_signal}`)));
  const where = several ? ` in ${attacked.length === 1 ? attacked[0].name : `${attacked.length} policies`}` : "";
  const off = policies.some((p) => p.attack_mode === "off") ? " · attack state forced off" : "";
  say($("#state"), health.headline + (attacked.length ? ` · attack state on${where} (${[...causes].join(", ")})` : off));
  $("#state").className = `pill ${tones[health.state]}`;
  document.title = health.state === "fine" ? "ccguard" : `${health.headline} · ccguard`;
  for (const button of $("#modes").querySelectorAll("button")) {
    button.ariaPressed = policies.length > 0 && policies.every((p) => p.attack_mode === button.value);
    button.onclick = () => setAttack(button.value, policy);
  }
  warn(
    chosen("policy") !== policy && "The policy that you chose is not loaded, so this shows all policies.",
    ...warnings,
    state_error && `Bans are in force but are not being saved: ${state_error}.`,
    redis && !redis.up && `Redis is down: ${redis.error || "connecting"}.`,
  );
}

function warn(...sentences) {
  say($("#warning"), sentences.filter(Boolean).join(" "));
  $("#warning").hidden = !$("#warning").textContent;
}

function showTrouble(state, warning) {
  say($("#state"), state);
  $("#state").className = "pill failed";
  document.title = `${state} · ccguard`;
  warn(warning);
  $("main").inert = $("#controls").inert = true;
}

function askForToken(warning) {
  showTrouble("Locked", warning);
  $("main").hidden = $("#controls").hidden = true;
  $("#login").hidden = false;
  $("#login input").select();
}

onSubmit($("#login"), ({ token }) => {
  setToken(token.trim());
  $("#notice").hidden = true; // which may be about the old token
  poll();
});
$("#policy").onchange = (event) => choose("policy", event.target.value);
for (const event of ["refresh", "hashchange"]) addEventListener(event, () => poll(true));
poll();
