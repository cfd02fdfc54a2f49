// One message, drawn from its Block Kit JSON as Slack would draw it, with nothing added.
// `view` holds `names`, the `width` of the column, and `press(button)`.

import { chart } from "./chart.js";
import { html, isWebAddress, link, mention } from "./dom.js";
import { mrkdwn } from "./mrkdwn.js";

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
    block.accessory && button(block.accessory, view),
  ],
  context: (block, view) => block.elements.map((element) => text(element, view)),
  actions: (block, view) => block.elements.map((element) => button(element, view)),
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
  const blocks = content.blocks?.length
    ? content.blocks
    : [{ type: "section", text: { type: "mrkdwn", text: content.text } }];
  return html(
    "article",
    { class: content.is_ephemeral ? "message ephemeral" : "message" },
    content.is_ephemeral && html("p", { class: "only-you" }, "Only visible to you"),
    content.thread_ts && html("p", { class: "only-you" }, "Replied in the card's thread"),
    html("img", { class: "avatar", src: "/static/logo.svg", alt: "" }),
    html(
      "div",
      { class: "content" },
      sender(content.ts),
      blocks.map((block) => html("div", { class: `block ${block.type}` }, BLOCKS[block.type](block, view))),
    ),
  );
}

function sender(ts) {
  const time = new Date(ts * 1000).toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });
  const badge = html("span", { class: "app" }, "APP");
  return html("p", { class: "sender" }, html("b", {}, "gpuwaste"), badge, html("time", {}, time));
}

function text(object, view) {
  return html("div", { class: "text" }, object.type === "mrkdwn" ? mrkdwn(object.text, view.names) : object.text);
}

function rich(parent, view) {
  return parent.elements.map((element) =>
    Object.entries(STYLE_TAGS)
      .filter(([style]) => element.style?.[style] === true)
      .reduce((node, [, tag]) => html(tag, {}, node), RICH_TEXT[element.type](element, view)),
  );
}

function button(element, view) {
  const node = isWebAddress(element.url)
    ? link(element.url, element.text.text)
    : html("button", { type: "button" }, element.text.text);
  node.className = `button ${element.style ?? ""}`;
  // As on Slack, the bot also hears of a button that opens a link.
  node.addEventListener("click", async () => {
    if (element.confirm && !(await confirmed(element.confirm, view))) return;
    node.disabled = true;
    await view.press(element);
    node.disabled = false;
  });
  return node;
}

function confirmed(question, view) {
  const answers = html(
    "form",
    { method: "dialog" },
    html("button", { class: "button" }, question.deny.text),
    html("button", { class: `button ${question.style ?? "primary"}`, value: "yes" }, question.confirm.text),
  );
  const dialog = html("dialog", {}, html("h2", {}, question.title.text), text(question.text, view), answers);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
