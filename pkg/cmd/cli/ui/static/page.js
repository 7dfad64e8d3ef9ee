// The server renders every screen. This keeps the one that is shown up to date, and its filters in the address.
import "./confirm.js";
import "./keys.js";
import { followLog } from "./log.js";
import { morph } from "./morph.js";

const live = document.getElementById("live");
const lost = document.getElementById("lost");
// The content policy lets nothing but this turn a text into markup, and it is given only the server's own screens.
const screens = window.trustedTypes?.createPolicy("screen", { createHTML: (html) => html }) ?? { createHTML: (html) => html };
let stream;

function show(html) {
  const next = new DOMParser().parseFromString(screens.createHTML(html), "text/html").body;
  morph(live, next);
  document.title = live.firstElementChild.dataset.title;
  followLog();
  // The log of a failure stays while it is read, even if another pod becomes the worst.
  const pin = live.querySelector("[data-pin]")?.dataset.pin;
  const address = new URL(location.href);
  if (!pin || address.searchParams.has("pod")) return;
  address.searchParams.set("pod", pin);
  history.replaceState(null, "", address);
  listen();
}

// A browser has only six connections to one address, so a tab that is hidden gives its own back.
function listen() {
  stream?.close();
  followLog();
  if (document.hidden) return;
  stream = new EventSource(location.href);
  stream.onmessage = ({ data }) => {
    lost.hidden = true;
    show(data);
  };
  stream.onerror = () => (lost.hidden = false);
}

document.addEventListener("input", ({ target }) => {
  if (!target.form?.matches(".filters")) return;
  const address = new URL(location.href);
  for (const [name, value] of new FormData(target.form)) {
    value ? address.searchParams.set(name, value) : address.searchParams.delete(name);
  }
  if (target.form.role === "search") ["page", "columns"].forEach((name) => address.searchParams.delete(name));
  history.replaceState(null, "", address);
  listen();
});
document.addEventListener("submit", (event) => event.target.matches(".filters") && event.preventDefault());
document.addEventListener("visibilitychange", listen);
// Without this, leaving the page would look for a moment like losing the server.
addEventListener("beforeunload", () => stream && (stream.onerror = null));
listen();
