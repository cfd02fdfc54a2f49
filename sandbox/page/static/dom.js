// Builds nodes. Strings always become text nodes: nothing on the page is parsed as HTML.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function isWebAddress(url) {
  return /^https?:\/\//i.test(url ?? "");
}

export function link(url, label) {
  return isWebAddress(url) ? html("a", { href: url, target: "_blank", rel: "noreferrer" }, label) : label;
}

export function mention(label) {
  return html("span", { class: "mention" }, label);
}
