// The Merge and Close buttons of a pull request's page.

const STOPPED = "The demo has stopped. Start it again with make demo.";

for (const button of document.querySelectorAll("button[data-path]")) {
  button.addEventListener("click", async () => {
    const body = JSON.stringify({ number: Number(button.dataset.number) });
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body };
    const error = await fetch(button.dataset.path, request).then(async (reply) => (await reply.json()).error, () => STOPPED);
    if (error) document.querySelector("[role=alert]").textContent = error;
    else location.reload();
  });
}
