// Slack's mrkdwn as nodes. `names` maps the ids of people and channels to their names.

import { html, link, mention } from "./dom.js";

const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">" };
const STYLE_TAGS = { "*": "b", _: "i", "~": "s" };
// A marker counts only at the edge of a word, which keeps snake_case_names upright.
const STYLED = /(?<![\p{L}\p{N}])([*_~])(?=\S)(.*?\S)\1(?![\p{L}\p{N}])/gu;
const CODE_OR_REFERENCE = /(`[^`\n]+`|<[^<>\n]+>)/g;
const REFERENCE = /(<[^<>\n]+>)/;
const FENCED = /\n?```\n?([^]+?)\n?```\n?/;
const QUOTED = /((?:^(?:>|&gt;).*\n?)+)/m;

export function text(object, { names }) {
  return html("div", { class: "text" }, object.type === "mrkdwn" ? mrkdwn(object.text, names) : object.text);
}

function mrkdwn(text, names) {
  return alternate(
    text.split(FENCED),
    (prose) => quotes(prose, names),
    (code) => html("pre", {}, references(code, names)),
  );
}

// Splitting on a pattern with one group leaves what it matched at the odd positions.
function alternate(parts, between, matched) {
  return parts.map((part, position) => (position % 2 ? matched(part) : between(part)));
}

function quotes(text, names) {
  return alternate(
    text.split(QUOTED),
    (prose) => styles(prose, names),
    (quote) => html("blockquote", {}, styles(quote.replace(/^(>|&gt;) ?/gm, ""), names)),
  );
}

function styles(text, names) {
  // Markers inside code and links mean nothing, so search a copy with those blanked out.
  const masked = text.replace(CODE_OR_REFERENCE, (found) => "#".repeat(found.length));
  const nodes = [];
  let done = 0;
  for (const { 0: styled, 1: marker, index } of masked.matchAll(STYLED)) {
    const inside = text.slice(index + 1, index + styled.length - 1);
    nodes.push(codes(text.slice(done, index), names), html(STYLE_TAGS[marker], {}, styles(inside, names)));
    done = index + styled.length;
  }
  return [nodes, codes(text.slice(done), names)];
}

function codes(text, names) {
  return alternate(text.split(CODE_OR_REFERENCE), unescaped, (found) =>
    found.startsWith("`") ? html("code", {}, references(found.slice(1, -1), names)) : reference(found, names),
  );
}

function references(text, names) {
  return alternate(text.split(REFERENCE), unescaped, (found) => reference(found, names));
}

function reference(bracketed, names) {
  const [target, ...rest] = unescaped(bracketed.slice(1, -1)).split("|");
  const label = rest.join("|");
  const id = target.slice(1);
  if (target.startsWith("!date^")) return label;
  if (/^[@#]/.test(target)) return mention(target[0] + (names.get(id) ?? (label || id)));
  if (target.startsWith("!")) return mention(label || `@${id}`);
  if (/^[a-z]+:/i.test(target)) return link(target, label || target);
  return unescaped(bracketed);
}

function unescaped(text) {
  return text.replace(/&(amp|lt|gt);/g, (entity) => ENTITIES[entity]);
}
