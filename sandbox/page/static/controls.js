// Buttons and overflow menus, and the question that either may ask first.

import { html, isWebAddress, link } from "./dom.js";
import { text } from "./mrkdwn.js";

const GAP = 4;

export function control(element, { block_id }, view) {
  const press = async (node, action) => {
    if (element.confirm && !(await confirmed(element.confirm, view))) return;
    node.disabled = true;
    await view.press({ ...action, block_id });
    node.disabled = false;
  };
  return element.type === "overflow" ? overflow(element, press) : button(element, press);
}

// As on Slack, the bot also hears of a button or an option that opens a link.
function pressable({ url, text: label }, onClick) {
  const node = isWebAddress(url) ? link(url, label.text) : html("button", { type: "button" }, label.text);
  node.addEventListener("click", onClick);
  return node;
}

function button(element, press) {
  const node = pressable(element, () => press(node, element));
  node.className = `button ${element.style ?? ""}`;
  return node;
}

function overflow({ action_id, options }, press) {
  const opener = html("button", { type: "button", class: "button more", "aria-label": "More options" }, "⋯");
  const menu = html("div", { class: "menu", role: "menu", popover: "" });
  for (const option of options) {
    const item = pressable(option, () => {
      menu.hidePopover();
      press(opener, { action_id, selected_option: option });
    });
    item.role = "menuitem";
    menu.append(item);
  }
  opener.popoverTargetElement = menu;
  // It has no size until it is shown, and the next frame is the first chance before it is painted.
  menu.addEventListener("beforetoggle", () => requestAnimationFrame(() => place(menu, opener)));
  return [opener, menu];
}

function place(menu, opener) {
  const { left, top, bottom } = opener.getBoundingClientRect();
  const fitsBelow = bottom + GAP + menu.offsetHeight <= innerHeight;
  menu.style.top = `${fitsBelow ? bottom + GAP : top - GAP - menu.offsetHeight}px`;
  menu.style.left = `${Math.min(left, innerWidth - GAP - menu.offsetWidth)}px`;
}

function confirmed(question, view) {
  const answers = html(
    "form",
    { method: "dialog", class: "answers" },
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
