// The latest attacks, crowds and outages. Each opens to its account, and to a rule to paste if one is safe.

import { count, percent, span } from "../format.js";
import { button, card, cell, element, number, row, say, table, tag, title, withProperties } from "../view.js";

const shown = 10;
const states = { running: "going on", cut_short: "cut short" };
const list = element("div", "");
const rest = element("p", "quiet");
const node = card("incidents", "full", [title("Incidents", "on this node")], list, rest);

const share = (part) => (part >= 0.001 && part < 0.1 ? `${(100 * part).toFixed(1)}%` : percent(part, 1));

function marks({ marks }) {
  if (!marks) return null;
  const t = table("What sets it apart", "Attack", "Ordinary");
  t.tBodies[0].append(...marks.map((m) => row(cell(element("code", "", m.matcher)), number(share(m.attack_share)), number(share(m.ordinary_share)))));
  return t;
}

// A page that is not served over HTTPS or from localhost has no clipboard, so there the text is only selected.
async function copy(text, control) {
  try {
    await navigator.clipboard.writeText(text.textContent);
    control.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(text);
    control.textContent = "Selected: press Ctrl+C";
  }
}

function proposal({ rule, no_rule, next }) {
  if (!rule) return [element("p", "quiet", `No rule is proposed: ${no_rule}.`), element("p", "", next.replaceAll("`", ""))];
  const fits = `${share(rule.attack_share)} of the attack, ${share(rule.ordinary_share)} of ordinary requests and ${share(rule.ordinary_page_share)} of ordinary page loads`;
  const text = element("pre", "key", rule.text);
  return [element("p", "", `This rule fits ${fits}. ${next}`), text, element("p", "", button("Copy", (event) => copy(text, event.target)))];
}

function entry(i, several, open) {
  const seconds = (new Date(i.end) - new Date(i.start)) / 1000;
  const parts = [new Date(i.start).toLocaleString(), several && i.policy, span(seconds), `${count(i.refused)} refused`];
  const head = element("summary", "", parts.filter(Boolean).join(" · "), tag(states[i.state], "refused"), tag(i.signal === "forced" ? "forced" : i.kind), i.rule && tag("rule proposed"));
  return withProperties(element("details", "", head, element("p", "", i.summary), marks(i), ...proposal(i)), { id: `incident-${i.id}`, open });
}

// Drawing an entry anew would drop the text that the operator has selected to copy, or a click under way.
const inUse = (e) => (!getSelection().isCollapsed && getSelection().containsNode(e, true)) || e.matches(":active");

// current returns an incident's entry: the one on show if that is up to date or in use, and otherwise a new one.
function current(i, several) {
  const [old, shows] = [document.getElementById(`incident-${i.id}`), JSON.stringify([i, several])];
  if (old?.shows !== shows && !(old && inUse(old))) return withProperties(entry(i, several, old?.open ?? i.state === "running"), { shows });
  old.classList.toggle("stale", old.shows !== shows);
  return old;
}

export default {
  node,
  async update({ get, several }) {
    const { incidents, total } = await get("incidents", { limit: shown });
    const focused = document.activeElement?.closest("#incidents details")?.id;
    const entries = incidents.map((i) => current(i, several));
    // Entries that stay are not moved, which would drop a selection too.
    for (const old of [...list.children]) if (!entries.includes(old)) old.remove();
    entries.forEach((e, at) => e.isConnected || list.insertBefore(e, list.children[at] ?? null));
    if (focused && document.activeElement === document.body) document.getElementById(focused)?.firstChild.focus({ preventScroll: true });
    say(rest, total === 0 ? "No incident is on record." : total > shown ? `The incidents command lists all ${total}.` : "");
  },
};
