// The page's state: polls the local Slack, shows one conversation, and sends clicks and commands.

import { message } from "./blocks.js";
import { html } from "./dom.js";

const POLL_MILLISECONDS = 500;
const NOTICE_MILLISECONDS = 6000;
const COLUMN_WIDTH = 620;
const MESSAGE_GUTTERS = 84; // the avatar and the padding beside the column
const STOPPED = "The demo has stopped. Start it again with make demo.";

const byId = (id) => document.getElementById(id);
const list = byId("messages");

let workspace = { names: {}, channels: [], directs: [] };
let lastAnswer = "";
let shownId = null;
let drawn = new Map(); // from a message's JSON to its node
let noticeTimer;

function current() {
  const wanted = [...workspace.channels, ...workspace.directs].find(({ id }) => `#${id}` === location.hash);
  if (wanted) return wanted;
  const inviting = workspace.channels.find(({ messages }) => messages.some(offersApproval));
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
  if (!conversation) return;
  const direct = workspace.directs.includes(conversation);
  byId("channels").replaceChildren(...workspace.channels.map((each) => entry(each, "#", conversation)));
  byId("directs").replaceChildren(...workspace.directs.map((each) => entry(each, "@", conversation)));
  byId("title").textContent = direct ? conversation.name : `# ${conversation.name}`;
  byId("topic").textContent = direct ? "What this person gets from the bot. You act as them here." : "";
  drawMessages(conversation);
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

// Unchanged messages keep their nodes, so that a poll never takes a button from under the pointer.
function drawMessages({ id, messages }) {
  const grew = id === shownId && messages.length > drawn.size;
  const keys = messages.map((content) => JSON.stringify(content));
  drawn = new Map(keys.map((key, n) => [key, drawn.get(key) ?? message(messages[n], viewOf(messages[n]))]));
  const nodes = [...drawn.values()];
  const scrolled = id === shownId ? list.scrollTop : 0;
  for (const old of [...list.children]) if (!nodes.includes(old)) old.remove();
  nodes.forEach((node, n) => node.isConnected || list.insertBefore(node, list.children[n] ?? null));
  list.scrollTop = scrolled;
  if (grew && messages.at(-1).is_ephemeral) nodes.at(-1).scrollIntoView();
  shownId = id;
}

function viewOf({ channel, ts }) {
  return {
    names: new Map(Object.entries(workspace.names)),
    width: Math.min(COLUMN_WIDTH, list.clientWidth - MESSAGE_GUTTERS),
    press: (button) => send("/api/click", { channel, ts, button }),
  };
}

async function send(path, body) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const { error } = await fetch(path, request).then((reply) => reply.json(), () => ({ error: STOPPED }));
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
addEventListener("hashchange", draw);
poll();
