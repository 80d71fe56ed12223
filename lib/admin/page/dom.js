const SVG_TAGS = new Set(['svg', 'path']);

/** Describes an element. Strings among its children only ever become text nodes. */
export function h(tag, attributes, ...children) {
  const shown = children.flat(Infinity).filter((child) => child || child === 0);
  return { tag, attributes: attributes ?? {}, children: shown };
}

/** Gives a function that puts the focus back, or on the nearest section that is left. */
export function rememberFocus() {
  const places = [];
  let place = document.activeElement;
  for (; place; place = place.parentElement?.closest('[tabindex="-1"]')) places.push(place);
  return () => {
    const nearest = places.find(({ isConnected }) => isConnected);
    if (nearest !== document.activeElement) nearest?.focus({ preventScroll: true });
  };
}

/** Updates `parent` in place, so that focus, selection and open details outlast an update. */
export function render(parent, ...children) {
  const restoreFocus = rememberFocus();
  patchChildren(parent, h('', null, children).children);
  restoreFocus();
}

const identities = new WeakMap();

function patchChildren(parent, children) {
  const seen = new Map();
  const wanted = children.map((child) => {
    const name = child.tag ? `${child.tag} ${child.attributes.key ?? ''}` : 'text';
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return { child, identity: `${seen.get(name)} ${name}` };
  });
  const kept = new Map(wanted.map(({ identity }) => [identity, undefined]));
  for (const node of Array.from(parent.childNodes)) {
    if (kept.has(identities.get(node))) kept.set(identities.get(node), node);
    else node.remove();
  }
  wanted.forEach(({ child, identity }, index) => {
    const node = kept.get(identity) ?? create(child);
    identities.set(node, identity);
    if (child.tag) patchElement(node, child);
    else if (node.data !== String(child)) node.data = child;
    if (parent.childNodes[index] !== node)
      parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

function create({ tag }) {
  if (!tag) return document.createTextNode('');
  return SVG_TAGS.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
}

function patchElement(element, { attributes, children }) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === 'key') continue;
    if (name.startsWith('on')) element[name] = value;
    else if (value === undefined || value === false) element.removeAttribute(name);
    else if (element.getAttribute(name) !== String(value)) element.setAttribute(name, value);
  }
  patchChildren(element, children);
}
