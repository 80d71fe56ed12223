/** Sets the `data-field` elements under `root`. Values go in as text, never as markup. */
export function fill(root, values) {
  for (const [field, value] of Object.entries(values)) {
    root.querySelector(`[data-field="${field}"]`).textContent = value;
  }
  return root;
}

export function fromTemplate(id, values) {
  return fill(document.getElementById(id).content.firstElementChild.cloneNode(true), values);
}

export function duration(millis) {
  if (millis >= 1000) return `${(millis / 1000).toFixed(1)} s`;
  return `${Number(millis.toFixed(millis < 10 ? 1 : 0))} ms`;
}

export function holderName({ holder = 'unnamed', key }) {
  return key === undefined ? holder : `${key} · ${holder}`;
}
