// Input blocks as form fields. Each is named by its label, and an option's value is its label.

import { html } from "./dom.js";

const FIELDS = { plain_text_input: textBox, static_select: select, multi_static_select: checkboxes };

export function input({ label, hint, optional, element }) {
  const title = [label.text, optional && html("span", {}, " (optional)")];
  const field = FIELDS[element.type](element, { name: label.text, ...(optional ? {} : { required: "" }) });
  return [
    element.type === "multi_static_select"
      ? html("fieldset", {}, html("legend", { class: "label" }, title), field)
      : html("label", {}, html("span", { class: "label" }, title), field),
    hint && html("p", { class: "hint" }, hint.text),
  ];
}

export function entries(form, blocks) {
  const data = new FormData(form);
  const entry = ({ label: { text: name }, element }) =>
    [name, element.type === "multi_static_select" ? data.getAll(name) : data.get(name)];
  return Object.fromEntries(blocks.filter(({ type }) => type === "input").map(entry));
}

function textBox({ multiline, placeholder, max_length = 3000, initial_value = "" }, attributes) {
  const box = html(multiline ? "textarea" : "input", { ...attributes, class: "box", autocomplete: "off" });
  return Object.assign(box, { placeholder: placeholder?.text ?? "", maxLength: max_length, value: initial_value });
}

function select({ options, placeholder, initial_option }, attributes) {
  const box = html(
    "select",
    { ...attributes, class: "box" },
    html("option", { value: "" }, placeholder?.text ?? "Select an item"),
    options.map(({ text }) => html("option", { value: text.text }, text.text)),
  );
  return Object.assign(box, { value: initial_option?.text.text ?? "" });
}

function checkboxes({ options, initial_options = [] }, { name }) {
  const row = ({ text, value }) => {
    const box = html("input", { type: "checkbox", name, value: text.text });
    box.checked = initial_options.some((initial) => initial.value === value);
    return html("label", {}, box, text.text);
  };
  return html("div", { class: "box" }, options.map(row));
}
