// The page's state: polls the local Slack, shows one conversation or Home, and sends what the visitor does.

import { blocks, message } from "./blocks.js";
import { html } from "./dom.js";
import { showModal } from "./modal.js";

const POLL_MILLISECONDS = 500;
const NOTICE_MILLISECONDS = 6000;
const COLUMN_WIDTH = 620;
const MESSAGE_GUTTERS = 84; // the avatar and the padding beside the column
const THREAD_INDENT = 60;
const HOME = { id: "home", name: "Home", messages: [] };
const STOPPED = "The demo has stopped. Start it again with make demo.";

const byId = (id) => document.getElementById(id);
const list = byId("messages");
const viewer = byId("viewer");

let workspace = { names: {}, channels: [], directs: [], people: [] };
let lastAnswer = "";
let shownId = null;
let drawn = new Map(); // from the JSON of a message or a Home tab to its node
let noticeTimer;

function current() {
  const wanted = [HOME, ...workspace.channels, ...workspace.directs].find(({ id }) => `#${id}` === location.hash);
  if (wanted) return wanted;
  // An alert or the digest may have come first, and would push the card off the screen.
  const inviting =
    workspace.channels.find(({ messages }) => messages.slice(0, 1).some(offersApproval)) ??
    workspace.channels.find(({ messages }) => messages.some(offersApproval));
  // Pin it, or approving its last card would move the visitor elsewhere.
  if (inviting) history.replaceState(null, "", `#${inviting.id}`);
  return inviting ?? workspace.channels[0];
}

function offersApproval({ blocks = [] }) {
  return blocks
    .flatMap((block) => [...(block.elements ?? []), block.accessory])
    .some((element) => element?.type === "button" && element.text.text.startsWith("Approve"));
}

function draw() {
  const conversation = current();
  if (!conversation || !lastAnswer) return;
  const atHome = conversation === HOME;
  const direct = workspace.directs.includes(conversation);
  byId("tabs").replaceChildren(entry(HOME, "⌂", conversation));
  byId("channels").replaceChildren(...workspace.channels.map((each) => entry(each, "#", conversation)));
  byId("directs").replaceChildren(...workspace.directs.map((each) => entry(each, "@", conversation)));
  byId("title").textContent = direct || atHome ? conversation.name : `# ${conversation.name}`;
  byId("topic").textContent = direct ? "What this person gets from the bot. You act as them here." : "";
  byId("view-as").hidden = !atHome;
  byId("composer").hidden = atHome;
  if (atHome) drawHome();
  else drawMessages(conversation);
  drawModal();
}

function entry(conversation, sign, shown) {
  const count = conversation.messages.filter((each) => !each.is_ephemeral).length;
  return html(
    "a",
    { href: `#${conversation.id}`, "aria-current": conversation === shown },
    html("span", { class: "sign", "aria-hidden": true }, sign),
    html("span", { class: "name" }, conversation.name),
    count && html("span", { class: "count" }, String(count)),
  );
}

function drawMessages({ id, messages }) {
  const grew = id === shownId && messages.length > drawn.size;
  const nodes = drawList(id, messages, (content) => {
    const { channel, ts, thread_ts } = content;
    return message(content, viewOf({ channel, ts }, thread_ts ? THREAD_INDENT : 0));
  });
  const newest = messages.findIndex(({ ts }) => messages.every((other) => other.ts <= ts));
  if (grew && messages[newest].is_ephemeral) nodes[newest].scrollIntoView();
}

function drawHome() {
  // Only added to: redrawing the options would close the list while it is open.
  for (const { id, name } of workspace.people) {
    if (![...viewer.options].some(({ value }) => value === id)) viewer.append(html("option", { value: id }, name));
  }
  const { id: user, home } = workspace.people.find(({ id }) => id === viewer.value);
  if (shownId !== user) send("/api/home", { user });
  drawList(user, home ? [{ user, blocks: home.blocks }] : [], () =>
    html("article", { class: "home" }, blocks(home.blocks, viewOf({ user, view: "home" }))),
  );
}

function drawModal() {
  const { id: user, modal } = workspace.people.find((person) => person.modal) ?? {};
  showModal(modal, {
    ...viewOf({ user, view: "modal" }),
    submit: (values) => post("/api/submit", { user, values }),
    cancel: () => send("/api/cancel", { id: modal.id }),
  });
}

// Unchanged items keep their nodes, so that a poll never takes a button from under the pointer.
function drawList(id, items, nodeOf) {
  const keys = items.map((item) => JSON.stringify(item));
  drawn = new Map(keys.map((key, n) => [key, drawn.get(key) ?? nodeOf(items[n])]));
  const nodes = [...drawn.values()];
  const scrolled = id === shownId ? list.scrollTop : 0;
  for (const old of [...list.children]) if (!nodes.includes(old)) old.remove();
  nodes.forEach((node, n) => node.isConnected || list.insertBefore(node, list.children[n] ?? null));
  list.scrollTop = scrolled;
  shownId = id;
  return nodes;
}

function viewOf(place, indent = 0) {
  return {
    names: new Map(Object.entries(workspace.names)),
    width: Math.min(COLUMN_WIDTH, list.clientWidth - MESSAGE_GUTTERS) - indent,
    press: (button) => send("/api/click", { ...place, button }),
  };
}

// Resolves to the error, if there is one.
async function post(path, body) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return fetch(path, request).then(async (reply) => (await reply.json()).error, () => STOPPED);
}

async function send(path, body) {
  const error = await post(path, body);
  notify(error);
  return !error;
}

function notify(text = "") {
  Object.assign(byId("notice"), { textContent: text, hidden: !text });
  clearTimeout(noticeTimer);
  if (text) noticeTimer = setTimeout(notify, NOTICE_MILLISECONDS);
}

async function poll() {
  const answer = await fetch("/api/workspace").then((reply) => reply.text()).catch(() => notify(STOPPED));
  setTimeout(poll, POLL_MILLISECONDS);
  if (!answer || answer === lastAnswer) return;
  if (document.querySelector(":popover-open")) return; // redrawing its message would close an open menu
  lastAnswer = answer;
  workspace = JSON.parse(answer);
  draw();
}

byId("composer").addEventListener("submit", async (event) => {
  event.preventDefault();
  const input = event.target.elements.text;
  if (await send("/api/command", { channel: shownId, text: input.value })) input.value = "";
});
byId("menu").addEventListener("click", () => byId("sidebar").classList.add("open"));
byId("sidebar").addEventListener("click", () => byId("sidebar").classList.remove("open"));
viewer.addEventListener("change", draw);
addEventListener("hashchange", draw);
poll();
