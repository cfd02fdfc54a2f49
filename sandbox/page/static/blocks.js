// Messages and their blocks, drawn from Block Kit JSON as Slack would draw them, with nothing added.
// `view` holds `names`, the `width` of the column, and `press(action)`.

import { chart } from "./chart.js";
import { control } from "./controls.js";
import { html, link, mention } from "./dom.js";
import { input } from "./inputs.js";
import { text } from "./mrkdwn.js";

const STYLE_TAGS = { code: "code", bold: "b", italic: "i", strike: "s" };

const BLOCKS = {
  header: (block) => html("h3", {}, block.text.text),
  divider: () => html("hr"),
  section: (block, view) => [
    html(
      "div",
      { class: "section-body" },
      block.text && text(block.text, view),
      block.fields && html("div", { class: "fields" }, block.fields.map((field) => text(field, view))),
    ),
    block.accessory && control(block.accessory, block, view),
  ],
  context: (block, view) => block.elements.map((element) => text(element, view)),
  actions: (block, view) => block.elements.map((element) => control(element, block, view)),
  input,
  rich_text: rich,
  data_visualization: (block, view) => chart(block, view.width),
};

const RICH_TEXT = {
  rich_text_section: (part, view) => html("div", { class: "text" }, rich(part, view)),
  rich_text_preformatted: (part, view) => html("pre", {}, rich(part, view)),
  rich_text_list: (list, view) =>
    html(list.style === "ordered" ? "ol" : "ul", {}, rich(list, view).map((item) => html("li", {}, item))),
  text: (element) => element.text,
  link: (element) => link(element.url, element.text ?? element.url),
  user: (element, view) => mention(`@${view.names.get(element.user_id) ?? element.user_id}`),
};

export function message(content, view) {
  // With blocks, `text` is only the notification.
  const shown = content.blocks?.length
    ? content.blocks
    : [{ type: "section", text: { type: "mrkdwn", text: content.text } }];
  return html(
    "article",
    { class: ["message", content.is_ephemeral && "ephemeral", content.thread_ts && "reply"].filter(Boolean).join(" ") },
    content.is_ephemeral && html("p", { class: "only-you" }, "Only visible to you"),
    html("img", { class: "avatar", src: "/static/logo.svg", alt: "" }),
    html("div", { class: "content" }, sender(content.ts), blocks(shown, view)),
  );
}

export function blocks(list, view) {
  return list.map((block) => html("div", { class: `block ${block.type}` }, BLOCKS[block.type](block, view)));
}

function sender(ts) {
  const time = new Date(ts * 1000).toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });
  const badge = html("span", { class: "app" }, "APP");
  return html("p", { class: "sender" }, html("b", {}, "gpuwaste"), badge, html("time", {}, time));
}

function rich(parent, view) {
  return parent.elements.map((element) =>
    Object.entries(STYLE_TAGS)
      .filter(([style]) => element.style?.[style] === true)
      .reduce((node, [, tag]) => html(tag, {}, node), RICH_TEXT[element.type](element, view)),
  );
}
