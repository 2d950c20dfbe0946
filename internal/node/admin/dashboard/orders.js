// The operator's orders. Each is put as a question that names its subject, so a
// stray click, or one on a row that has just moved, changes nothing.

import { post } from "./api.js";
import { plural, span } from "./format.js";
import { refresh } from "./state.js";
import { $, button, element, withProperties } from "./view.js";

// The second click or tap of a pair lands on whatever the first one brought up or uncovered.
const doubleClick = 500;
let changedAt = -Infinity;
addEventListener("click", (event) => {
  if (event.detail > 0 && performance.now() - changedAt < doubleClick) {
    event.preventDefault();
    event.stopPropagation();
  }
}, true);

const dialog = $("#question");
const list = (className, lines) => lines?.length > 0 && element("ul", className, ...lines.map((line) => element("li", "", line)));
const scope = (policy) => (policy ? `policy ${policy}` : "every policy");

// ask resolves to whether the operator agreed.
function ask(question, verb, ...content) {
  const answer = (value) => () => dialog.close(value);
  dialog.replaceChildren(
    withProperties(element("h2", "", question), { id: "question-title" }),
    ...content.filter(Boolean),
    element("div", "fields", withProperties(button("Cancel", answer("")), { autofocus: true }), button(verb, answer("yes"), "primary")),
  );
  dialog.returnValue = "";
  dialog.showModal();
  changedAt = performance.now();
  return new Promise((resolve) => {
    dialog.onclick = () => (changedAt = dialog.open ? changedAt : performance.now());
    dialog.onclose = () => resolve(dialog.returnValue === "yes");
  });
}

// tell shows a result until it is dismissed, or the next one comes.
function tell(text, warnings, undo) {
  const notice = $("#notice");
  const close = button("Close", () => (notice.hidden = true));
  notice.replaceChildren(element("div", "", text, list("", warnings)), ...[undo && button("Undo", undo), close].filter(Boolean));
  notice.hidden = false;
}

let busy = false;

// carryOut runs one order at a time.
const carryOut = (order) => async (...args) => {
  if (busy) return;
  busy = true;
  changedAt = performance.now();
  try {
    return await order(...args);
  } catch (error) {
    tell(`Error: ${error.message}`);
  } finally {
    busy = false;
    refresh();
  }
};

export const durations = () =>
  withProperties(element("select", "", ...["10m", "1h", "1d", "7d"].map((d) => new Option(d, d, d === "1h", d === "1h"))), { name: "duration", ariaLabel: "Duration" });

// A client is a key, or { rule, values }.
const naming = (client) => (client.rule ? client : { key: client });
const inWords = (client, key) => (client.rule ? client.values.map((value) => `“${value}”`).join(" with ") : key);

// ban resolves to whether it was made.
export const ban = carryOut(async (client, policy, duration = "1h") => {
  const planned = await post("ban", { ...naming(client), policy, duration, dry_run: true });
  if (!(await ask(`Ban ${inWords(client, planned.key)} from ${scope(policy)} for ${duration}?`, "Ban", list("warning", planned.warnings)))) return false;
  await post("ban", { ...naming(client), policy, duration });
  tell(`Banned ${planned.key} from ${scope(policy)} for ${duration}.`, planned.warnings);
  return true;
});

const shown = 10;

function describe({ lifted, bans }) {
  const lines = bans.slice(0, shown).map((b) => `${b.key}, ${b.rule ? `by rule ${b.rule}` : "manual"}, ${scope(b.policy)}, ${span(b.seconds_left)} left`);
  return lifted > shown ? [...lines, `and ${lifted - shown} more`] : lines;
}

export const unban = carryOut(async (client, policy) => {
  const planned = await post("unban", { ...naming(client), policy, dry_run: true });
  const key = inWords(client, client);
  const effect = `This ${planned.lifted ? `lifts ${plural(planned.lifted, "ban")}, and ` : ""}clears its counts and strikes under every rule of ${scope(policy)}.`;
  const [question, verb] = planned.lifted ? [`Unban ${key}?`, "Unban"] : client.rule ? [`Reset ${key}?`, "Reset"] : [`Let ${key} in?`, "Let in"];
  if (!(await ask(question, verb, element("p", "", effect), list("", describe(planned)), list("warning", planned.warnings)))) return;
  const { lifted, bans, warnings } = await post("unban", { ...naming(client), policy });
  const keys = [...new Set(bans.map((b) => b.key))];
  const went = keys.slice(0, shown).join(", ") + (keys.length > shown || lifted > bans.length ? " and more" : "");
  const restorable = lifted > 0 && lifted === bans.length && !bans.some((b) => b.void);
  tell(lifted ? `Lifted ${plural(lifted, "ban")}: ${went}.` : `Cleared the counts of ${planned.key}.`, warnings, restorable && (() => restore(bans)));
});

const restore = carryOut(async (bans) => {
  const failures = [];
  for (const ban of bans) failures.push(...(await post("restore", { ban }).then((b) => b.warnings ?? [], (error) => [error.message])));
  tell(`Restored ${plural(bans.length - failures.length, "ban")}.`, failures.slice(0, shown));
});

const modeEffects = {
  auto: "The signals will decide it.",
  on: "Rules that wait for an attack will refuse, until you choose Auto.",
  off: "Rules that wait for an attack will refuse nobody, until you choose Auto. protect works on.",
};

export const setAttack = carryOut(async (mode, policy) => {
  if (await ask(`Set the attack state of ${scope(policy)} to ${mode}?`, "Set", element("p", "", modeEffects[mode]))) {
    await post("attack", { mode, policy });
  }
});
