// Building the document. Data enters it only as text and as the values of attributes.

const byId = (id) => document.getElementById(id);

// element makes an element. Its key tells show which earlier element it continues.
function element(tag, { key, tone, style, data, ...properties }, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  if (key) made.dataset.key = key;
  if (tone) made.dataset.tone = tone;
  Object.assign(made.dataset, data);
  Object.assign(made.style, style);
  made.append(...children.flat().filter(Boolean));
  return made;
}

function drawing(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const badge = (state, text = state) => element("span", { className: "state", tone: toneOf(state) }, text);
const quiet = (text, tag = "span") => element(tag, { className: "quiet" }, text);
const fold = (key, title, ...content) => element("details", { key }, element("summary", {}, title), ...content);

// show makes an element's children look like the given ones. It edits the elements that are
// there and replaces none, so that focus, selection, open folds and scrolling survive a poll.
function show(id, children) {
  updateChildren(byId(id), element("div", {}, children));
}

// byIdentity maps a name to each child: its key, or its place among the others of its kind.
function byIdentity(parent) {
  const seen = new Map();
  return new Map([...parent.childNodes].map((node) => {
    const kind = `${node.nodeName} ${node.dataset?.key ?? ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [`${kind} ${seen.get(kind)}`, node];
  }));
}

function updateChildren(parent, model) {
  const shown = byIdentity(parent);
  const wanted = byIdentity(model);
  for (const [identity, node] of shown) {
    if (!wanted.has(identity)) node.remove();
  }
  let next = parent.firstChild;
  for (const [identity, fresh] of wanted) {
    const node = shown.get(identity) ?? fresh;
    if (node !== fresh) update(node, fresh);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    if (!endsSelection(node)) node.data = model.data;
    return;
  }
  // Whether a fold is open is the reader's choice.
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) === value) continue;
    // The page's policy forbids setting a style as an attribute.
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  updateChildren(node, model);
}

// endsSelection reports whether selected text begins or ends in node, so that a change would move it.
function endsSelection(node) {
  const selection = getSelection();
  return !selection.isCollapsed && (selection.anchorNode === node || selection.focusNode === node);
}
