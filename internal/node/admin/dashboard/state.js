// What the operator has chosen. It is kept in the URL, so that it lasts through a reload.

const choices = () => new URLSearchParams(location.hash.slice(1));

export const chosen = (name, usual = "") => choices().get(name) ?? usual;

export function choose(name, value) {
  const all = choices();
  value ? all.set(name, value) : all.delete(name);
  history.replaceState(null, "", `#${all}`);
  refresh();
}

// refresh has every panel drawn anew, even one that is being pointed at.
export const refresh = () => dispatchEvent(new Event("refresh"));
