// The server renders every screen. This keeps the one that is shown up to date, and its filters in the address.
import "./confirm.js";
import "./keys.js";
import { followLog } from "./log.js";
import { morph } from "./morph.js";
import { closeSocket, openSocket } from "./socket.js";

// The server sends something every few seconds, even if nothing has changed.
const silenceMilliseconds = 6000;
const retryMilliseconds = 1000;

const live = document.getElementById("live");
const lost = document.getElementById("lost");

// The content policy lets nothing but this turn a text into markup, and it is given only the server's own screens.
const rules = { createHTML: (html) => html };
const screens = window.trustedTypes?.createPolicy("screen", rules) ?? rules;

let socket;
let silenceTimer;
let retryTimer;

function show(html) {
  const next = new DOMParser().parseFromString(screens.createHTML(html), "text/html").body;
  morph(live, next);
  document.title = live.firstElementChild.dataset.title;
  followLog();
  pinFailingPod();
}

// The log of a failure stays while it is read, even if another pod becomes the worst.
function pinFailingPod() {
  const pod = live.querySelector("[data-pin]")?.dataset.pin;
  const address = new URL(location.href);
  if (!pod || address.searchParams.has("pod")) return;
  address.searchParams.set("pod", pod);
  moveTo(address);
}

function moveTo(address) {
  history.replaceState(null, "", address);
  listen();
}

// expectMessage shows the warning unless it is called again soon. A tab that is hidden expects nothing.
function expectMessage() {
  clearTimeout(silenceTimer);
  if (document.hidden) return;
  silenceTimer = setTimeout(() => (lost.hidden = false), silenceMilliseconds);
}

// listen follows the screen at the present address. A tab that is hidden costs the hub and its members nothing.
function listen() {
  clearTimeout(retryTimer);
  closeSocket(socket);
  followLog();
  if (document.hidden) return;

  let hasAnswered = false;
  socket = openSocket(location.href);
  socket.onmessage = ({ data }) => {
    hasAnswered = true;
    lost.hidden = true;
    expectMessage();
    if (data) show(data);
  };
  socket.onclose = () => {
    // A socket that has worked also closes when the user leaves the page, so only a failed attempt is a sure sign.
    if (!hasAnswered) lost.hidden = false;
    retryTimer = setTimeout(listen, retryMilliseconds);
  };
}

document.addEventListener("input", ({ target }) => {
  if (!target.form?.matches(".filters")) return;
  const address = new URL(location.href);
  if (target.value) {
    address.searchParams.set(target.name, target.value);
  } else {
    address.searchParams.delete(target.name);
  }
  if (target.type === "search") {
    address.searchParams.delete("page");
    address.searchParams.delete("columns");
  }
  moveTo(address);
});

document.addEventListener("submit", (event) => {
  if (event.target.matches(".filters")) event.preventDefault();
});

function start() {
  expectMessage();
  listen();
}

document.addEventListener("visibilitychange", start);
start();
