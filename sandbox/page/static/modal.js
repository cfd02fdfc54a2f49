// The modal that the bot has open. Besides what blocks need, `view` holds `submit(values)` and `cancel()`.

import { blocks } from "./blocks.js";
import { html } from "./dom.js";
import { entries } from "./inputs.js";

let shownId;
let shown;

// Each modal is drawn once, so that a poll neither wipes what is being typed nor brings back a cancelled one.
export function showModal(modal, view) {
  if (modal?.id === shownId) return;
  shownId = modal?.id;
  shown?.remove();
  if (!modal) return;
  shown = document.body.appendChild(dialogOf(modal, view));
  shown.showModal();
}

function dialogOf(modal, view) {
  const close = html("button", { type: "button", class: "button" }, modal.close?.text ?? "Cancel");
  const submit = modal.submit && html("button", { class: "button primary" }, modal.submit.text);
  const fault = html("p", { class: "fault", role: "alert", hidden: "" });
  const form = html("form", {}, blocks(modal.blocks, view), fault, html("div", { class: "answers" }, close, submit));
  const dialog = html("dialog", { "aria-label": modal.title.text }, html("h2", {}, modal.title.text), form);
  close.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", view.cancel);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    submit.disabled = true;
    const error = await view.submit(entries(form, modal.blocks));
    if (!error) return dialog.remove();
    Object.assign(fault, { textContent: error, hidden: false });
    submit.disabled = false;
  });
  return dialog;
}
