// Polls the API, and carries out the operator's orders.

import { Unauthorized, get, post, setToken } from "./api.js";
import { $ } from "./view.js";
import { resetRates, selected, showBans, showReasons, showStatus, showTalkers } from "./panels.js";

const pollEvery = 1000;
// Listing bans sorts them all, so a long list is asked for less often.
const manyBans = 1000;
const manyBansEvery = 10_000;
const rows = 8;

let timer, noticeTimer, lookedUp;
let latest = 0; // the newest refresh, which alone may draw
let bansDue = 0;

async function refresh(force) {
  clearTimeout(timer);
  const turn = ++latest;
  try {
    const status = await get("status");
    if (turn !== latest) return;
    showStatus(status);
    $("#login").hidden = true;
    $("main").hidden = $("#controls").hidden = false;
    $("main").classList.remove("stale");

    const query = { policy: selected(), limit: rows };
    const [top, bans] = await Promise.all([get("top", query), (force || Date.now() >= bansDue) && get("bans", query)]);
    if (turn !== latest) return;
    showTalkers(top, offerBan, force);
    if (bans) {
      showBans(bans, unban, force);
      bansDue = bans.total > manyBans ? Date.now() + manyBansEvery : 0;
    }
  } catch (error) {
    if (turn !== latest) return;
    if (error instanceof Unauthorized) return askForToken(error.message);
    showTrouble("No answer", `ccguard does not answer (${error.message}). Trying again.`);
  }
  timer = setTimeout(refresh, pollEvery);
}

function showTrouble(state, warning) {
  Object.assign($("#state"), { className: "pill", textContent: state });
  Object.assign($("#warning"), { hidden: !warning, textContent: warning });
  $("main").classList.add("stale");
  resetRates();
}

function askForToken(warning) {
  showTrouble("Locked", warning);
  $("main").hidden = $("#controls").hidden = true;
  $("#login").hidden = false;
  $("#login input").select();
}

// attempt shows the words that an action returns, or its error.
async function attempt(action) {
  const text = await action().catch((error) => `Error: ${error.message}`);
  Object.assign($("#notice"), { hidden: !text, textContent: text });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("#notice").hidden = true), 10_000);
}

async function order(action) {
  await attempt(action);
  refresh(true);
  if (lookedUp) lookUp(lookedUp).catch(() => {}); // the refresh reports the same trouble
}

async function lookUp(address) {
  showReasons(await get("why", { address, policy: selected() }), unban);
  lookedUp = address;
}

function unban({ key, policy }) {
  order(async () => {
    const { remaining } = await post("unban", { key, policy });
    return remaining.length ? `Unbanned ${key}, but the ban of ${remaining[0].key} still covers it.` : `Unbanned ${key}.`;
  });
}

// offerBan only fills in the form, so that one stray click bans nobody.
function offerBan(key) {
  $("#ban input").value = key;
  $("#ban button").focus();
}

function onSubmit(selector, handle) {
  $(selector).onsubmit = (event) => {
    event.preventDefault();
    handle(Object.fromEntries(new FormData(event.target)));
  };
}

onSubmit("#login", ({ token }) => {
  setToken(token.trim());
  refresh();
});
onSubmit("#why", ({ address }) => attempt(() => lookUp(address)));
onSubmit("#ban", (fields) =>
  order(async () => {
    const ban = await post("ban", { ...fields, policy: selected() });
    $("#ban input").value = "";
    return `Banned ${ban.key} from ${ban.policy || "every policy"} for ${fields.duration}.`;
  }),
);
for (const button of $("#modes").querySelectorAll("button")) {
  button.onclick = () => order(async () => void (await post("attack", { mode: button.value, policy: selected() })));
}
$("#policy").onchange = () => {
  resetRates();
  refresh(true);
};

refresh();
