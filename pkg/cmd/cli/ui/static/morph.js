// morph makes an element's children like another's. It changes only what differs, so that a selection, a scrolled
// table and a half-typed search all stay. The focus stays with its link or action, wherever that has moved.
export function morph(shown, next) {
  const focused = document.activeElement;
  const key = ["data-action", "href"].find((name) => focused?.hasAttribute(name));
  const value = key && focused.getAttribute(key);
  morphChildren(shown, next);
  if (key && (!focused.isConnected || focused.getAttribute(key) !== value)) {
    const moved = shown.querySelector(`[${key}="${CSS.escape(value)}"]`);
    moved ? moved.focus({ preventScroll: true }) : focused.blur();
  }
}

function morphChildren(shown, next) {
  const wanted = [...next.childNodes];
  wanted.forEach((node, i) => {
    const old = shown.childNodes[i];
    if (!old) shown.append(node);
    else if (old.nodeName !== node.nodeName || old.id !== node.id) old.replaceWith(node);
    else if (!old.isEqualNode(node)) morphNode(old, node);
  });
  while (shown.childNodes.length > wanted.length) shown.lastChild.remove();
}

function morphNode(old, node) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = node.nodeValue;
    return;
  }
  // Whether details are open is the reader's choice.
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  // The lines of a log come by a stream of their own.
  if (!node.hasAttribute("data-log")) morphChildren(old, node);
  // Once the reader has used a list, the browser no longer goes by the attribute that says which option is selected.
  if (old instanceof HTMLSelectElement) {
    old.selectedIndex = [...old.options].findIndex((option) => option.defaultSelected);
  }
}
