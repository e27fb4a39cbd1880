// Touches only what differs, which keeps typing, scroll position, selection and tooltips.
function patch(current, wanted, isFrozen) {
  const children = [...wanted.childNodes];
  const keys = new Set(children.map(keyOf));
  children.forEach((child, index) => {
    const old = aligned(current, index, child, keys);
    if (old === child) return;
    if (!old) current.append(child);
    else if (!isSameThing(old, child)) old.replaceWith(child);
    else if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== child.nodeValue) old.nodeValue = child.nodeValue;
    } else if (!isLeftAlone(old, isFrozen) && !old.isEqualNode(child)) {
      for (const { name } of [...old.attributes]) {
        if (name !== "open" && !child.hasAttribute(name)) old.removeAttribute(name);
      }
      for (const { name, value } of child.attributes) {
        if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      }
      patch(old, child, isFrozen);
    }
  });
  while (current.childNodes.length > children.length) current.lastChild.remove();
}

// Rows come and go around the one that is being read, which stays the same node.
function aligned(current, index, child, keys) {
  const [old, key] = [current.childNodes[index], keyOf(child)];
  if (!old || keyOf(old) === key) return old;
  const same = key !== undefined && [...current.childNodes].slice(index).find((node) => keyOf(node) === key);
  if (same) {
    while (current.childNodes[index] !== same) current.childNodes[index].remove();
    return same;
  }
  return keyOf(old) !== undefined && keys.has(keyOf(old)) ? current.insertBefore(child, old) : old;
}

function keyOf(node) {
  return node.dataset?.key ?? node.dataset?.figure;
}

// A draft belongs to one alert or agent, and must not be carried over to the next.
function isSameThing(old, child) {
  return old.nodeName === child.nodeName && keyOf(old) === keyOf(child);
}

// Above all, what an open confirmation would stop must not change while it is being read.
function isLeftAlone(element, isFrozen) {
  return element.matches("dialog[open], output, [data-figure]") || (isFrozen && "pausable" in element.dataset);
}
